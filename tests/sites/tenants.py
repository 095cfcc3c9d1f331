"""A cluster on IPv6 with the chart's default values, whose projects are resources."""

import json
import os
from pathlib import Path

from cluster import IPV6, P_FILE, PATIENCE, Q_FILE, VALUES, agent_pod, api, project, start
from shell import eventually, sh

DEFAULTS = {key: VALUES[key] for key in ("image", "volume", "probeTimeoutSeconds")}
PROJECTS = "/apis/bulkhead.io/v1/bulkheadprojects"
GUARD = Path("/sys/fs/bpf/bulkhead-boot-guard")
LOGS = Path("/srv/log")
# It runs into each boot, and notes each outcome once.
SPIN = f"""note() {{ [ -e /scratch/$HOSTNAME-$1 ] || : > /scratch/$HOSTNAME-$1; }}
    while sleep 2; do
        if true < {Q_FILE} || [ -e {Q_FILE} ]; then note leaked; fi
        if true < {P_FILE}; then note bound; else note refused; fi
    done > /dev/null 2>&1"""


def resource(name, **spec):
    return {"apiVersion": "bulkhead.io/v1", "kind": "BulkheadProject", "metadata": {"name": name},
            "spec": {**project(name), **spec}}


def condition(name, kind, status, reason=None):
    """Waits for it."""
    def find():
        found = api(f"{PROJECTS}/{name}")
        return [each for each in found.get("status", {}).get("conditions", [])
                if (each["type"], each["status"], each["observedGeneration"]) == (
                    kind, status, found["metadata"]["generation"]) and reason in (None, each["reason"])]

    return eventually(find, PATIENCE)[0]


def apply(value):
    sh("kubectl apply -f -", input=json.dumps(value))


def boot_with_a_gate_that_gets(number):
    """No pod reads another project's file, though both run before the agent does."""
    def disable_gate():
        os.kill(int(eventually(lambda: sh("pgrep -P $(pidof containerd) -f 05-bulkhead-gate || true"))), number)

    assert GUARD.exists()
    for note in LOGS.iterdir():
        note.unlink()
    # The agent's pod waits for this volume, so that the others run first.
    sh("mv /var/lib/bulkhead /var/lib/bulkhead.aside; touch /var/lib/bulkhead")
    start("systemd", network=IPV6, before_kubelet=disable_gate)
    for name in "tenant", "stranger":
        eventually((LOGS / f"{name}-refused").exists, PATIENCE)
    assert GUARD.exists() and not Path("/run/bulkhead/agent.sock").exists()
    sh("rm /var/lib/bulkhead; mv /var/lib/bulkhead.aside /var/lib/bulkhead")
    eventually((LOGS / "tenant-bound").exists, PATIENCE)
    agent_pod()
    assert sorted(os.listdir(LOGS)) == ["stranger-refused", "tenant-bound", "tenant-refused"] and not GUARD.exists()
