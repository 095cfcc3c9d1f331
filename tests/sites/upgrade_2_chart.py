"""From the last release's chart to today's, under a running pod."""

import json
from pathlib import Path

from cluster import (AGENT, P_FILE, PATIENCE, Q_FILE, agent_pod, container, create, execute, helm, log, prepare,
                     project, start)
from harness import BUILD
from shell import eventually, lines_of, sh

VALUES = {"image": {"tag": "released", "pullPolicy": "Never"}, "volume": {"hostPath": "/srv/volume"},
          "probeTimeoutSeconds": 60,
          "projects": {name: {**project(name), "filesystem_policy": {"read_only": ["/data/shared"]}} for name in "pq"}}
# The guest is emulated.
NRI = 'plugin_request_timeout = "60s"\nplugin_registration_timeout = "60s"'
PROBE = f"probe {P_FILE} {Q_FILE} /mnt/unlisted/data"
# It counts its rounds, each with two denials, and prints a line at each wrong verdict.
WATCH = f"""echo started; count=0
    until [ -e {P_FILE}.stop ]; do
        true < {P_FILE} || echo lost; [ ! -e {Q_FILE} ] || echo leaked
        if true 2> /dev/null < /mnt/unlisted/data; then echo undeclared; fi
        count=$((count + 1)); sleep 0.5
    done; echo $count; sleep inf"""


def test_no_verdict_is_wrong_and_no_row_is_lost():
    def rows():
        return lines_of(f"kubectl exec {AGENT} {agent_pod()} -- bulkhead denials --json --pod watcher")

    prepare()
    sh(f"ctr -n k8s.io images import {BUILD}/released/image.tar")
    start("systemd", NRI)
    sh(f"helm install bulkhead {BUILD}/released/chart {AGENT} -f -", input=json.dumps(VALUES))
    released = agent_pod()
    create("watcher", {"project": "p"}, [container("main", WATCH)])
    log("watcher")
    before = eventually(rows, PATIENCE)
    [links] = Path("/sys/fs/bpf/bulkhead/2").glob("links-*")

    helm({}, "--reset-then-reuse-values --set image.tag=test")
    agent_pod(other_than=released)
    assert not links.exists()
    create("later", {"project": "q"}, [container("main", f"{PROBE}; sleep inf")])
    assert log("later") == ["ENOENT ok EACCES"]

    Path("/srv/volume/sessions/p1/data.stop").touch()
    eventually(lambda: log("watcher")[-1].isdigit(), PATIENCE)
    _, *wrong, count = log("watcher")
    assert wrong == []
    eventually(lambda: sum(row["count"] for row in rows()) >= 2 * int(count))
    after = rows()
    for reason in ("cross_project", "undeclared"):
        assert sum(row["count"] for row in after if row["reason"] == reason) == int(count)
    assert {(row["id"], row["time"]) for row in before} <= {(row["id"], row["time"]) for row in after}
    assert execute("watcher", f"{PROBE}; echo x > /tmp/own && probe /tmp/own").split() == "ok ENOENT EACCES ok".split()
