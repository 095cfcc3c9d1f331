"""A project owns its listeners."""

import json
import os
import select
import socket
import struct
import subprocess

import pytest

import wire
from harness import BULKHEAD, CGROUPS, USER, attempt, bulkhead, child, new_cgroup, outcome, sh, start_child, succeeds
from operations import through_io_uring
from wire import TCP, UDP, has_arrived, listener, listening, made_by, port_of, reach

SHARED = 5000
ADDRESSES = ["127.0.0.1", "127.0.0.2", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1", *wire.OWN]


@pytest.fixture
def agent(node):
    wire.connect_hosts()
    members = {"members": {"users": [USER]}}
    return node.use({"P": {"shares": [{"port": SHARED, "with": ["Q"]}], **members},
                     "Q": {"mode": "ownership", **members}, "R": {}}, {"guard": ["/pods"]})


@pytest.fixture
def guarded(agent):
    os.makedirs(f"{CGROUPS}/pods", exist_ok=True)
    return new_cgroup("/pods")


@pytest.mark.core
@pytest.mark.parametrize("kind", [TCP, UDP])
def test_only_its_project_and_the_unconfined_reach_a_listener(agent, p, q, guarded, kind):
    with listener(p, kind) as server:
        assert {reach(q, server, address) for address in ADDRESSES} == {"ECONNREFUSED"}
        assert reach(guarded, server) == "ECONNREFUSED"
        assert {reach(cgroup, server, address) for address in ADDRESSES for cgroup in (p, None)} == {"ok"}
        assert reach(new_cgroup(project="P"), server) == "ok"
        denials = agent.denials()
        assert len(denials) == len(ADDRESSES) + 1
        assert {key: denials[0][key] for key in ("reason", "operation", "path", "project", "owner_project", "uid")} == {
            "reason": "cross_project", "operation": "connect", "path": f"127.0.0.1:{port_of(server)}", "project": "Q",
            "owner_project": "P", "uid": USER}
        assert denials[0]["exe"].startswith("/usr/bin/python3") and denials[0]["pid"]
        assert f"port: {port_of(server)}, with: [Q]" in bulkhead("why", "--denial", denials[0]["id"]).stdout


def test_the_same_port_of_another_host_stays_open(agent, p, q):
    with listener(p) as own, wire.remote_listener(port=port_of(own)) as remote:
        assert {reach(q, remote, address) for address in wire.REMOTE} == {"ok"}


@pytest.mark.core
def test_fast_open_and_io_uring_are_refused(agent, p, q):
    def fast_open(port):
        socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port))

    def deferred_fast_open(port):
        client = socket.socket()
        client.setsockopt(socket.IPPROTO_TCP, 30, 1)  # TCP_FASTOPEN_CONNECT
        client.connect(("127.0.0.1", port))
        client.send(b"x")

    def by_io_uring(port):
        client = socket.socket()
        address = struct.pack("=H", socket.AF_INET) + struct.pack("!HI8x", port, 0x7f000001)
        through_io_uring(16, address, second=len(address), fd=client.fileno())

    sh("sysctl -q net.ipv4.tcp_fastopen=1543")  # on both sides, and without cookies
    with listener(p) as server:
        for call in fast_open, deferred_fast_open, by_io_uring:
            assert (attempt(q, call, port_of(server)), has_arrived(server)) == ("ECONNREFUSED", False)
            assert (attempt(p, call, port_of(server)), has_arrived(server, 60)) == ("ok", True)
    sh("sysctl -q net.ipv4.tcp_fastopen=1")
    agent.denials()


@pytest.mark.core
@pytest.mark.parametrize("kind", [TCP, UDP])
def test_a_packet_that_was_sent_before_the_listener_began_is_dropped(agent, p, q, kind):
    """A queue holds each packet until the listener is there."""
    def send_early():
        client = socket.socket(type=kind | socket.SOCK_NONBLOCK)
        client.sendto(b"x", ("127.0.0.1", 4000)) if kind == UDP else client.connect_ex(("127.0.0.1", 4000))
        return client

    sh("tc qdisc add dev lo root plug limit 100000")
    try:
        with made_by(send_early, q), made_by(send_early, p) as own, listener(p, kind, 4000) as server:
            sh("tc qdisc change dev lo root plug release_indefinite")
            assert select.select([server], [], [], 60)[0]
            assert (server.accept() if kind == TCP else server.recvfrom(1))[1][1] == port_of(own)
            assert not has_arrived(server)
    finally:
        sh("tc qdisc delete dev lo root")
    assert set(agent.summary()) == {("cross_project", "connect", "127.0.0.1:4000")}


@pytest.mark.slow
def test_a_sender_that_spins_never_wins_the_race(agent, p, q):
    stop, stopped = os.pipe()

    def spin():
        while not select.select([stop], [], [], 0)[0]:
            for kind in TCP, UDP:
                with socket.socket(type=kind | socket.SOCK_NONBLOCK) as client:
                    outcome(client.sendto, b"x", socket.MSG_FASTOPEN * (kind == TCP), ("127.0.0.1", 4001))

    def come_and_go():
        arrived = 0
        for _ in range(3000):
            with listening(TCP, 4001) as stream, listening(UDP, 4001) as datagrams:
                os.sched_yield()
                arrived += has_arrived(stream) + has_arrived(datagrams)
        return arrived

    def race(cgroup):
        finish = start_child(spin, cgroup)
        arrived = child(come_and_go, p)
        os.write(stopped, b".")
        finish()
        os.read(stop, 1)
        return arrived

    assert race(q) == 0 < race(p)
    assert agent.denials()


@pytest.mark.parametrize("address", ["10.9.255.255", "224.0.0.1", "ff02::1"])
def test_a_broadcast_or_multicast_skips_a_foreign_socket(agent, p, q, address):
    def shout(port):
        client = socket.socket(wire.family_of(address), UDP)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"wire")
        client.sendto(b"x", (address, port))

    with made_by(lambda: listening(UDP, 0, "::" if ":" in address else "0.0.0.0"), p) as server:
        assert (attempt(q, shout, port_of(server)), has_arrived(server)) == ("ok", False)
        assert (attempt(p, shout, port_of(server)), has_arrived(server, 60), has_arrived(server)) == ("ok", True, False)
    assert [reason for reason, _, _ in agent.summary()] == ["cross_project"]


def test_a_shared_port_is_open_to_those_named_and_may_answer_them(agent, p, q, guarded):
    r = new_cgroup(project="R")
    with listener(p, TCP, SHARED) as server:
        assert [reach(cgroup, server) for cgroup in (q, r, guarded)] == ["ok", "ECONNREFUSED", "ECONNREFUSED"]
    for cgroup, port in (p, SHARED), (guarded, 0):
        with listener(cgroup, UDP, port) as server, listener(q, UDP) as client, listener(q, UDP) as silent:
            client.sendto(b"?", ("::1", port_of(server)))
            assert outcome(server.sendto, b"!", server.recvfrom(1)[1]) == "ok" and client.recv(1) == b"!"
            assert outcome(server.sendto, b"!", ("::1", port_of(silent))) == "ECONNREFUSED"
    agent.denials()


@pytest.mark.slow
def test_one_projects_flood_of_questions_costs_no_other_its_answer(agent, p, q, guarded):
    def flood(port):
        for source in range(10000, 30000):
            with listening(UDP, source) as client:
                client.sendto(b"?", ("::1", port))

    with listener(p, UDP, SHARED) as server, listener(q, UDP) as client, listener(guarded, UDP) as flooded:
        client.sendto(b"?", ("::1", SHARED))
        child(lambda: flood(port_of(flooded)), new_cgroup(project="R"))
        assert outcome(server.sendto, b"!", server.recvfrom(1)[1]) == "ok" and client.recv(1) == b"!"


def test_a_socket_gains_nothing_by_outliving_its_cgroup(agent, p, q):
    ended = new_cgroup(project="Q")
    with listener(p) as server, made_by(socket.socket, ended) as client:
        os.rmdir(f"{CGROUPS}{ended}")
        assert attempt(q, client.connect, ("127.0.0.1", port_of(server))) == "ECONNREFUSED"
        assert not has_arrived(server)
    agent.denials()


def test_a_relay_belongs_to_its_sandboxs_project(agent, p, q):
    def through_relay(project, port):
        client = f"import socket; print(socket.create_connection(('127.0.0.1', {port})).recv(1))"
        return subprocess.Popen([BULKHEAD, "run", "--project", project, "--no-network", f"--connect={port}", "--",
                                 "/usr/bin/python3",
                                 "-Sc", client], user=USER, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    with listener(p) as server:
        with through_relay("Q", port_of(server)) as sandbox:
            assert sandbox.communicate()[0] in (b"", b"b''\n") and not has_arrived(server)
        with through_relay("P", port_of(server)) as sandbox, server.accept()[0] as connection:
            connection.send(b"x")
            assert sandbox.communicate()[0] == b"b'x'\n"
    assert ("cross_project", "Q") in {(each["reason"], each["project"]) for each in agent.denials()}

    with subprocess.Popen([BULKHEAD, "run", "--project", "P", "--no-network", "--listen=4002", "--", "sh", "-c",
                           "echo; read line"],
                          user=USER, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sandbox:
        sandbox.stdout.readline()
        assert [attempt(cgroup, wire.send, TCP, "127.0.0.1", 4002) for cgroup in (q, p)] == ["ECONNREFUSED", "ok"]
    agent.denials()


def test_why_names_the_owner_only_to_root(agent, p):
    with listener(p) as server:
        words = "why", "--json", "--project", "Q", "connect", f"localhost:{port_of(server)}"
        assert [(answer["reason"], answer["owner_project"]) for answer in (
            json.loads(bulkhead(*words, user=user).stdout) for user in (None, USER))] == [
                ("cross_project", "P"), ("cross_project", None)]
        succeeds(bulkhead("why", "--project", "P", *words[-2:]))
