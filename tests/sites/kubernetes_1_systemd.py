"""The chart on a real cluster, under the systemd cgroup driver. The tests build on one another."""

import json
from pathlib import Path

import pytest

from cluster import (AGENT, CHART, P_FILE, PATIENCE, Q_FILE, R_FILE, VALUES, agent_pod, api, container, create, execute,
                     has_no_agent, helm, is_ready, log, pod, prepare, project, start)
from harness import REPOSITORY
from shell import DISK, attempt, eventually, lines_of, sh

PROBE = f"probe {P_FILE} {Q_FILE}"
# Runs for as long as its pod, and prints a line at its start and at each wrong verdict.
WATCH = f"""echo watching; while sleep 1; do
    [ -e {P_FILE} ] || echo lost; [ ! -e {Q_FILE} ] || echo leaked; done"""


@pytest.fixture(scope="module", autouse=True)
def cluster(guest):
    prepare()
    start("systemd")


def test_the_manifest_is_the_chart_and_a_real_server_takes_it():
    manifest = REPOSITORY / "deploy/helm/manifest.yaml"
    assert sh(f"{REPOSITORY}/scripts/manifest") == manifest.read_text()
    sh(f"kubectl create --dry-run=server --validate=false -f {manifest}")
    assert "volum" in attempt(f"helm template {CHART} --set volum.claim=c").stderr


def test_a_running_pod_is_adopted():
    assert {"stable": " 1.7.", "next": " 2."}[DISK] in sh("containerd --version")
    create("early", {"project": "p"}, [container("main", f"{PROBE}; sleep inf")])
    assert log("early") == ["ok ok"], "the pods' user can read both projects"
    helm(VALUES)
    agent_pod()
    assert execute("early", f"{PROBE} /mnt/unlisted/data /bin/probe") == "ok ENOENT EACCES ok"


def test_pods_see_their_own_project_from_their_first_instruction():
    api("namespaces/default/configmaps", "POST", {"metadata": {"name": "map"}, "data": {"key": "value"}})
    api("namespaces/default/secrets", "POST", {"metadata": {"name": "secret"}, "stringData": {"key": "value"}})
    volumes = {"empty": {"emptyDir": {}}, "memory": {"emptyDir": {"medium": "Memory"}},
               "map": {"configMap": {"name": "map"}}, "secret": {"secret": {"secretName": "secret"}},
               "models": {"hostPath": {"path": "/srv/models"}}, "other": {"hostPath": {"path": "/srv/other"}}}
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in volumes] + [
        {"name": "secret", "mountPath": "/key", "subPath": "key"},
        {"name": "shared", "mountPath": "/session", "subPath": "sessions/p1"},
        {"name": "shared", "mountPath": "/scratch", "subPath": "unlisted"}]
    create("p", {"project": "p"}, [container("main", WATCH, mounts)],
           [{"name": name, **source} for name, source in volumes.items()], initContainers=[container("first", PROBE)])
    ready = {"exec": {"command": ["sh", "-c", f"cat {Q_FILE} && ! cat {P_FILE}"]}, "timeoutSeconds": 60,
             "periodSeconds": 30}
    create("q", {"project": "q"}, [container("main", f"{PROBE}; until [ -e /tmp/end ]; do sleep 3; done",
                                             readinessProbe=ready)], initContainers=[container("first", PROBE)])
    assert log("p", "first") == ["ok ENOENT"]
    assert log("q", "first") == log("q") == ["ENOENT ok"]
    eventually(lambda: is_ready(pod("q")), PATIENCE)


def test_a_pods_own_files_need_no_rule_and_other_volumes_do():
    log("p")
    assert execute("p", """set -e
        for place in /tmp /volume /empty /memory /dev/shm /session
        do echo x > $place/a; mv $place/a $place/b; chmod 600 $place/b; done
        echo x > /dev/null; echo x > /dev/termination-log; ls /proc/self/ /sys/fs/cgroup /dev/pts > /dev/null
        probe /map/key /secret/key /key /var/run/secrets/kubernetes.io/serviceaccount/token /etc/hosts /etc/hostname
        probe /mnt/shared/data /models/data /other/data /mnt/unlisted/data /scratch/data /denied
        for place in /mnt/shared /models; do touch $place/new 2>&1 || true; done""").splitlines() == [
        "ok ok ok ok ok ok ", "ok ok EACCES EACCES EACCES EACCES ",
        "touch: /mnt/shared/new: Permission denied", "touch: /models/new: Permission denied"]
    assert sh("kubectl exec p -c main -- sh -c 'touch /tmp/a.secret /session/a.secret 2>&1 || true'").count(
        "Permission denied") == 2
    assert sh("cat /srv/volume/sessions/p1/b; find /srv -name new") == "x\n"
    assert sh("script -qec 'kubectl exec -it p -c main -- tty' /dev/null").strip().startswith("/dev/pts/")


def test_a_restarted_container_is_bound_again():
    execute("q", "touch /tmp/end")
    eventually(lambda: (status := pod("q")["status"]["containerStatuses"][0])["restartCount"] and status["ready"],
               PATIENCE)
    assert log("q") == ["ENOENT ok"]
    assert execute("q", "probe /mnt/unlisted/data /tmp/end") == "EACCES ENOENT"


def test_a_subpath_into_another_project_gives_nothing():
    mount = {"name": "shared", "mountPath": "/theirs", "subPath": "sessions/q1"}
    create("thief", {"project": "p"}, [container("main", "cat /theirs/data", [mount])], restartPolicy="Never")
    eventually(lambda: pod("thief")["status"]["phase"] in ("Failed", "Succeeded"), PATIENCE)
    ended = pod("thief")["status"]["containerStatuses"][0]["state"]["terminated"]
    assert ended["exitCode"] != 0 and "no such file or directory" in ended["message"]


def test_denials_name_the_pod():
    denials = lines_of(f"kubectl exec {AGENT} {agent_pod()} -- bulkhead denials --json --namespace default --pod p")
    assert {(each["node"], each["container"], each["owner_project"]) for each in denials if each["path"] == Q_FILE} == {
        ("guest", "first", "q"), ("guest", "main", "q")}
    assert [each for each in denials if each["comm"].startswith("runc")] == []
    logged = sh(f"kubectl logs {AGENT} -l app.kubernetes.io/component=agent --tail=-1 --prefix")
    found = sh(f"kubectl exec -i {AGENT} {agent_pod()} -- bulkhead denials --from - --pod q --by owner_project --json",
               input=logged)
    assert [json.loads(line)["owner_project"] for line in found.splitlines()][0] == "p"


def test_a_pod_reads_a_share_and_nothing_around_it():
    assert execute("p", "cd /mnt/sessions/s1; probe public/data data; touch public/new 2>&1 || true").splitlines() == [
        "ok ENOENT ", "touch: public/new: Permission denied"]


def test_an_operator_lists_asks_about_and_ends_a_pod():
    tool = f"kubectl exec {AGENT} {agent_pod()} -- bulkhead"
    create("doomed", {"project": "s"}, [container("main", "echo started; sleep inf", [
        {"name": "shared", "mountPath": "/session", "subPath": "sessions/s1"}])], restartPolicy="Never")
    log("doomed")
    [doomed] = lines_of(f"{tool} ps --json --project s")
    assert [doomed[key] for key in ("kind", "namespace", "pod", "container")] == ["pod", "default", "doomed", "main"]
    answers = [json.loads(attempt(f"{tool} why --json --pid {doomed['pids'][0]} {question}").stdout)["reason"]
               for question in ("write /session/data", "write /tmp/new", f"read {Q_FILE}", "write /mnt/shared/data")]
    assert answers == [None, None, "cross_project", "read_only"]
    assert lines_of(f"{tool} ps --json --stale") == []
    sh(f"{tool} kill --project s")
    eventually(lambda: pod("doomed")["status"]["phase"] == "Failed", PATIENCE)
    assert pod("early")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_unmatched_pods_are_guarded_until_their_project_is_added():
    create("backend", {"role": "backend"}, [container("main", f"{PROBE}; sleep inf")])
    create("r", {"project": "r"}, [container("main", f"""probe {P_FILE} {R_FILE}
        until [ -e {R_FILE} ]; do sleep 1; done; probe {P_FILE} {R_FILE}; sleep inf""")])
    assert log("backend") == ["ok ok"] and log("r") == ["ENOENT ENOENT"]
    before = agent_pod()
    VALUES["projects"]["r"] = project("r")
    helm(VALUES)
    assert log("r", lines=2)[1] == "ENOENT ok"
    assert execute("r", "probe /mnt/unlisted/data") == "EACCES"
    assert agent_pod() == before
    assert api(f"namespaces/kube-system/pods/{before}")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_deleting_the_agent_and_upgrading_leave_no_gap():
    first = agent_pod()
    api(f"namespaces/kube-system/pods/{first}", "DELETE")
    second = agent_pod(other_than=first)
    helm({**VALUES, "podAnnotations": {"round": "2"}})
    agent_pod(other_than=second)
    sh("systemctl restart containerd")
    logged = f"namespaces/kube-system/pods/{agent_pod()}/log?container=agent"
    eventually(lambda: str(api(logged)).count("connected to the runtime") == 2, PATIENCE)
    assert log("p") == ["watching"]


def test_cases_9_and_18_pods_that_start_while_the_agent_is_down():
    helm({**VALUES, "nodeSelector": {"no": "node"}})
    eventually(has_no_agent, PATIENCE)
    create("late", {"project": "p"}, [container("main", f"{PROBE}; sleep inf")])
    assert log("late") == ["ENOENT ENOENT"]
    assert execute("q", PROBE) == "ENOENT ok"
    # The agent's own pod starts beneath the guard, with no plugin to release it.
    helm(VALUES)
    agent_pod()
    assert execute("late", f"{PROBE} /mnt/unlisted/data") == "ok ENOENT EACCES"
    assert log("p") == ["watching"]


def test_the_node_is_emptied_for_the_next_boot():
    api("namespaces/default/pods", "DELETE")
    eventually(lambda: not api("namespaces/default/pods")["items"], PATIENCE)
    eventually(lambda: len(list(Path("/sys/fs/cgroup/kubepods.slice").rglob("*-pod*.slice"))) == 2, PATIENCE)


def test_a_tenants_pod_runs_into_the_reboot():
    watch = f"""exec >> /scratch/tenant; echo started
        while sleep 1; do [ ! -e {Q_FILE} ] || echo leaked; [ ! -e {P_FILE} ] || touch /scratch/bound; done"""
    sh("install -d -m 777 /srv/log")
    create("tenant", {"project": "p"}, [container("main", watch, [{"name": "log", "mountPath": "/scratch"}])],
           [{"name": "log", "hostPath": {"path": "/srv/log"}}])
    eventually(Path("/srv/log/bound").exists, PATIENCE)
