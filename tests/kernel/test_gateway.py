"""The gateway beside the agent, which tells it who a local caller is."""

import http.client
import json
import os

import pytest

from gateway_client import Gateway, fetch
from harness import BULKHEAD, CGROUPS, USER, WORK, bulkhead, child, new_cgroup, sh, succeeds, write

VOLUME = WORK / "served"
SOCKET = "/run/test-gateway/socket"
ADDRESSES = ["127.0.0.1:9465", "[::1]:9465", f"unix:{SOCKET}"]


@pytest.fixture(scope="module")
def served(node):
    sh(f"""mkdir -p {VOLUME}/sessions/p1/bound {VOLUME}/sessions/p2 {VOLUME}/sessions/q1; mkdir -m 777 /run/test-gateway
        cd {VOLUME}/sessions; for name in *; do echo $name > $name/file; done; mount --bind q1 p1/bound""")
    agent = node.use({"P": {"roots": [VOLUME / "sessions/p1", VOLUME / "sessions/p2"],
                            "object_prefixes": ["s3://b/p/"], "filesystem_policy": {"sockets": [SOCKET]}},
                      "Q": {"roots": [VOLUME / "sessions/q1"]}},
                     {"partitioned": [VOLUME / "sessions"], "backends": {"users": [USER]}})
    gateway = Gateway([BULKHEAD, "gateway", "--root", VOLUME, *(f"--listen={each}" for each in ADDRESSES)],
                      WORK / "refusals", user=USER, group=USER)
    yield agent
    gateway.stop()
    sh(f"umount {VOLUME}/sessions/p1/bound")


@pytest.fixture
def p(served):
    return new_cgroup(project="P")


def ask(cgroup, address, session, claim=""):
    answer = child(lambda: tuple(fetch(address, f"/files/read?path=/sessions/{session}/file&project_id={claim}")),
                   cgroup)
    return answer[1].decode() if answer[0] == 200 else json.loads(answer[1])


@pytest.mark.parametrize("address", ADDRESSES)
def test_a_confined_caller_cannot_claim_another_project(p, address):
    refused = {"error": "project_mismatch", "caller_project": "P", "path_project": None}
    assert ask(None, address, "q1", "Q") == "q1\n"
    assert ask(p, address, "p1") == ask(p, address, "p1", "P") == "p1\n"
    assert ask(p, address, "q1", "Q") == ask(p, address, "q1") == refused
    assert ask(p, address, "p1/bound")["error"] == "bind_mount"


def test_a_sandbox_keeps_its_own_rules(served):
    script = """for query in p1/file p2/file 'q1/file&project_id=Q'; do
            curl -s "127.0.0.1:9465/files/read?path=/sessions/$query"; done
        bulkhead authorize -- s3://b/p/x $0/sessions/p1/new && ! bulkhead authorize -- $0/sessions/q2 > /dev/null"""
    lines = succeeds(bulkhead("run", "--project", "P", "--ro", VOLUME / "sessions/p1", "--", "sh", "-c", script,
                              VOLUME)).splitlines()
    assert [lines[0], *(json.loads(line)["error"] for line in lines[1:])] == ["p1", "undeclared", "project_mismatch"]
    assert json.loads(succeeds(bulkhead("run", "--ro", "/usr", "--", "curl", "-s",
                                        "127.0.0.1:9465/p/P/raw/sessions/p1/file")))[
        "error"] == "project_mismatch"
    served.denials()


@pytest.mark.slow
def test_no_local_caller_is_served_while_the_agent_is_down(served, p):
    served.process.terminate()
    served.process.wait()
    try:
        assert ask(p, ADDRESSES[0], "q1", "Q")["error"] == "caller_unknown"
    finally:
        served.start()
    assert ask(p, ADDRESSES[0], "p1") == "p1\n"


def test_a_missing_socket_is_not_an_absent_agent(served, p):
    os.rename("/run/bulkhead/agent.sock", "/run/bulkhead/aside")
    try:
        assert ask(p, ADDRESSES[0], "q1", "Q")["error"] == "caller_unknown"
        assert fetch(ADDRESSES[0], "/healthz").status == 503
    finally:
        os.rename("/run/bulkhead/aside", "/run/bulkhead/agent.sock")
    assert fetch(ADDRESSES[0], "/healthz").status == 200


def test_a_connection_follows_its_cgroup_into_a_project(served):
    cgroup, connection = new_cgroup(), http.client.HTTPConnection(ADDRESSES[0])

    def status():
        connection.request("GET", "/p/Q/raw/sessions/q1/file")
        with connection.getresponse() as response:
            response.read()
            return response.status

    def connect_from_the_cgroup():
        write(f"{CGROUPS}{cgroup}/cgroup.procs", "0")
        before = status()
        write(f"{CGROUPS}/cgroup.procs", "0")
        succeeds(bulkhead("bind", "--project", "P", cgroup))
        return before, status()

    assert child(connect_from_the_cgroup, user=None) == (200, 403)
