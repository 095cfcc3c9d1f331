"""The relay beside the agent. tests/network has the boundary itself."""

import json
import os
import socket
import subprocess

from harness import BULKHEAD, USER, bulkhead, child, sh, stored, succeeds

SERVER = "192.0.2.77"


def test_a_refusal_reaches_the_store_and_the_metrics(agent):
    sh(f"ip address replace {SERVER}/32 dev lo")
    before = agent.metrics()
    with socket.create_server((SERVER, 0)) as server:
        allowed = server.getsockname()
        client = f"""import socket; print([socket.socket().connect_ex(address)
                                           for address in [{allowed}, ("other.test", 443), ("other.test", 443)]])"""
        assert succeeds(bulkhead("run", "--project", "P", "--session", "net", "--allow-host", "%s:%d" % allowed, "--",
                                 "/usr/bin/python3", "-Sc", client, user=USER)) == "[0, 111, 111]\n"
    sh(f"ip address delete {SERVER}/32 dev lo")
    [row] = stored("--reason", "unlisted_host", "--session", "net")
    assert {key: row[key] for key in ("path", "layer", "project", "rule", "comm", "uid", "count")} == {
        "path": "other.test:443", "layer": "relay", "project": "P", "rule": "--allow-host", "comm": "python3",
        "uid": USER, "count": 2}
    assert row["id"] in [each["id"] for each in stored("--last", user=USER)]
    assert (agent.metrics() - before)["bulkhead_denials_total", "P", "unlisted_host", "connect"] == 2
    assert "add --allow-host other.test:443" in bulkhead("why", "--denial", row["id"]).stdout
    agent.denials()


def test_nobody_else_reports_for_a_sandbox(agent):
    def report(cgroup):
        refusal = {"reason": "unlisted_host", "operation": "connect", "access": "connect", "path": "forged.test:1",
                   "rule": "", "comm": "", "exe": "", "pid": 1, "enforced": True, "count": 1}
        with socket.socket(socket.AF_UNIX) as channel:
            channel.connect("/run/bulkhead/agent.sock")
            channel.sendall(json.dumps({"type": "refusals", "protocol": 2, "cgroup": os.stat(cgroup).st_ino,
                                        "refusals": [refusal]}).encode() + b"\n")
            return json.loads(channel.makefile().readline()).get("message")

    with subprocess.Popen([BULKHEAD, "run", "--ro", "/usr", "--no-network", "--", "cat", "/proc/self/cgroup", "-"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/", user=USER) as sandbox:
        own = sandbox.stdout.readline().strip().removeprefix("0::")
        launcher = os.path.dirname(own)  # where the relay runs
        for cgroup, user in (launcher, USER + 1), (own, USER), (None, USER):
            assert child(lambda: report(f"/sys/fs/cgroup{own}"), cgroup, user) == (
                "only a sandbox's own relay reports for it")
        assert child(lambda: report(f"/sys/fs/cgroup{own}"), launcher) is None
    agent.denials()
