"""Unix sockets: whom a workload may connect to, what it may receive, and what it may ask the agent."""

import json
import os
import socket

import pytest

from harness import USER, attempt, become, bulkhead, child, new_cgroup, outcome, read, succeeds
from site_layout import P1, Q1, SCRATCH, SECRET, TOOLS, UNDECLARED


def listener(address, kind=socket.SOCK_STREAM):
    server = socket.socket(socket.AF_UNIX, kind)
    server.bind(str(address))
    if str(address)[0] == "/":
        os.chmod(address, 0o777)
    if kind == socket.SOCK_STREAM:
        server.listen()
    server.setblocking(False)
    return server


def connect(address):
    socket.socket(socket.AF_UNIX).connect(str(address))


@pytest.mark.parametrize("address, error", [(SCRATCH / "server.sock", "EACCES"), ("\0command-server", "EACCES"),
                                            (UNDECLARED / "server.sock", "EACCES"), (Q1 / "server.sock", "ENOENT")],
                         ids=["read_write", "abstract", "undeclared", "foreign"])
def test_cannot_connect_to_a_server_outside(agent, p, address, error):
    with listener(address) as server:
        assert attempt(p, connect, address) == error
        assert outcome(server.accept) == "EAGAIN"
        assert attempt(None, connect, address) == "ok"
    assert [operation for _, operation, _ in agent.summary()] == ["connect"]


def test_cannot_send_a_datagram_outside(agent, p):
    def send():
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", str(SCRATCH / "datagrams"))

    with listener(SCRATCH / "datagrams", socket.SOCK_DGRAM) as server:
        assert attempt(p, send) == "EACCES"
        assert outcome(server.recv, 1) == "EAGAIN"
        assert attempt(None, send) == "ok"


def test_connects_to_its_own_and_to_listed_sockets(agent, p):
    def own():
        with listener(P1 / "own.sock"), listener("\0own"):
            return [outcome(connect, P1 / "own.sock"), outcome(connect, "\0own")]

    assert child(own, p) == ["ok", "ok"]
    with listener(UNDECLARED / "listed.sock"):
        assert attempt(p, connect, UNDECLARED / "listed.sock") == "ok"
    assert agent.summary() == []


@pytest.mark.parametrize("path, mode, reason", [(P1 / "file", "r+", None), (TOOLS / "file", "r", None),
                                                (TOOLS / "file", "r+", "read_only"), (SECRET, "r", "cross_project"),
                                                (UNDECLARED / "file", "r", "undeclared")])
def test_a_descriptor_sent_over_a_socket_needs_the_rights_of_its_file(agent, p, path, mode, reason):
    def received(cgroup):
        sender, receiver = socket.socketpair()
        with sender, receiver:
            with open(path, mode) as file:
                socket.send_fds(sender, [b"."], [file.fileno()])
            return child(lambda: len(socket.recv_fds(receiver, 1, 1)[1]), cgroup)

    assert (received(p), received(None)) == (0 if reason else 1, 1)
    assert agent.summary() == ([(reason, "receive", str(path))] if reason else [])


def ask(request):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("/run/bulkhead/agent.sock")
        message = {"protocol": 2, **request} if isinstance(request, dict) else request
        connection.sendall(json.dumps(message).encode() + b"\n")
        return json.loads(connection.makefile().readline())


@pytest.mark.parametrize("user", [None, 0, USER])
def test_a_workload_cannot_administer_whatever_its_uid(agent, p, user):
    requests = [{"type": "unbind", "cgroup": p}, {"type": "bind", "project": "Q", "cgroup": new_cgroup()},
                {"type": "detach"}, {"type": "status"}, {"type": "project", "project": "Q"},
                {"type": "confine", "project": "Q", "session": "", "has_rules": False, "rules": [],
                 "mounts": {"views": [], "private_directories": [], "kept": []}, "has_containers": False,
                 "user": 0}]
    replies = child(lambda: [ask(request) for request in requests], p, user)
    assert [reply["type"] for reply in replies] == ["error"] * 6
    assert all("a confined process" in reply["message"] for reply in replies)
    assert attempt(p, read, UNDECLARED / "file") == "EACCES"


def test_only_root_administers(agent, p):
    for arguments in (["unbind", p], ["bind", "--project", "P", new_cgroup()], ["detach"]):
        result = bulkhead(*arguments, user=USER)
        assert (result.returncode, result.stderr) == (1, "bulkhead: only root may do this\n")
    succeeds(bulkhead("status", user=USER))
    succeeds(bulkhead("unbind", p))
    assert attempt(p, read, SECRET) == "ok"


def test_only_members_run_in_a_project(agent):
    refused = bulkhead("run", "--project", "Q", "--", "cat", SECRET, user=USER)
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "not among the members" in refused.stderr
    assert succeeds(bulkhead("run", "--project", "Q", "--", "cat", SECRET, user=2000, extra_groups=[2001])) == "secret"


def test_a_connection_made_before_the_binding_carries_no_authority(agent, p):
    def act():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect("/run/bulkhead/agent.sock")
            become(p, 0)
            connection.sendall(json.dumps({"type": "unbind", "protocol": 2, "cgroup": p}).encode() + b"\n")
            return json.loads(connection.makefile().readline())["message"]

    assert "a confined process" in child(act, user=None)


def test_nonsense_on_the_socket_gets_an_error(agent):
    for request in (7, {}, {"type": "bind"}, {"type": "nothing"}, [[[[[[[]]]]]]]):
        assert ask(request)["type"] == "error"
    succeeds(bulkhead("status"))
