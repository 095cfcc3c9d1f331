"""The same cluster after a reboot, under the cgroupfs driver, with a claim and a config folder on the volume."""

import json
from pathlib import Path

import pytest

from cluster import (AGENT, P_FILE, PATIENCE, Q_FILE, VALUES, agent_pod, api, container, create, execute, has_no_agent,
                     helm, log, project, start)
from shell import eventually, put, sh

PROBE = f"probe {P_FILE} {Q_FILE}"
ON_VOLUME = {"image": VALUES["image"], "probeTimeoutSeconds": 60, "volume": {"claim": "shared"},
             "configFolder": "/data/config"}


@pytest.fixture(scope="module", autouse=True)
def cluster(guest):
    Path("/srv/log/bound").unlink()
    start("cgroupfs")


def test_case_18_the_agents_pod_starts_cold():
    eventually(lambda: Path("/run/bulkhead/agent.sock").exists(), PATIENCE)
    assert "enforcing" in eventually(lambda: sh(f"kubectl exec {AGENT} {agent_pod()} -- bulkhead status || true"),
                                     PATIENCE)


def test_a_tenants_pod_has_waited_for_the_agent():
    eventually(Path("/srv/log/bound").exists, PATIENCE)
    assert Path("/srv/log/tenant").read_text() == "started\n" * 2
    assert "the pod waits for this node's agent" in sh("journalctl -b -o cat -u kubelet -u containerd")
    api("namespaces/default/pods/tenant", "DELETE")


def test_the_charts_gateway_serves_each_project_its_own_files():
    token = "0123456789abcdef"
    api("namespaces/kube-system/secrets", "POST", {"metadata": {"name": "token"}, "stringData": {"token": token}})
    helm({**VALUES, "gateway": {"enabled": True, "tokenSecret": "token"}})

    def status(name, bearer=token):
        pods = api("namespaces/kube-system/pods?labelSelector=app.kubernetes.io/component=gateway")["items"]
        address = pods and pods[0]["status"].get("podIP")
        return address and sh(f"curl -so /dev/null -w '%{{http_code}}' -H 'Authorization: Bearer {bearer}' "
                              f"{address}:9465/p/p/raw/sessions/{name}/data || true")

    eventually(lambda: status("p1") == "200", PATIENCE)
    assert (status("q1"), status("p1", "wrong")) == ("403", "401")


def test_a_claim_and_a_folder_on_the_volume():
    size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    api("persistentvolumes", "POST", {"metadata": {"name": "shared"}, "spec": {
        **size, "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/srv/volume"}}})
    api("namespaces/kube-system/persistentvolumeclaims", "POST", {"metadata": {"name": "shared"}, "spec": {
        **size, "resources": {"requests": {"storage": "1Gi"}}}})
    put("/srv/volume/config/projects/q.yaml", json.dumps({"name": "q", **project("q")}))
    before = agent_pod()
    helm(ON_VOLUME)
    sh(f"kubectl exec -i {AGENT} {agent_pod(other_than=before)} -- bulkhead project apply -",
       input=json.dumps({"name": "p", **project("p")}))
    create("p", {"project": "p"}, [container("main", f"{PROBE} /mnt/config/projects/p.yaml; sleep inf")])
    assert log("p") == ["ok ENOENT EACCES"]
    assert list(Path("/sys/fs/cgroup/kubepods/besteffort").glob("pod*"))


def test_the_guard_holds_after_an_uninstall_until_the_chart_detaches():
    sh(f"helm uninstall bulkhead {AGENT}")
    eventually(has_no_agent, PATIENCE)
    create("late", {"project": "p"}, [container("main", f"{PROBE}; sleep inf")])
    assert log("late") == ["ENOENT ENOENT"]
    helm({**VALUES, "detach": True})
    sh(f"kubectl rollout status {AGENT} daemonset/bulkhead")
    assert list(Path("/opt/nri/plugins").iterdir()) == []
    eventually(lambda: "detached" in api(f"namespaces/kube-system/pods/{agent_pod()}/log"), PATIENCE)
    assert execute("late", PROBE) == execute("p", PROBE) == "ok ok"
