"""network.allow, and the requests that are kept from Slurm."""

import json
import os
import select
import socket
import struct

import pytest

import stalls
import steps
import wire
from harness import (CGROUPS, USER, WORK, attempt, bulkhead, child, eventually, new_cgroup, outcome, sh, stored,
                     succeeds, write_config)
from wire import TCP, UDP, has_arrived, listener, port_of, reach, remote_listener

CONTROLLER, NAME_SERVER = "10.9.0.3", "fd09::3"
PROJECTS = {"P": {"network": {"allow": ["10.9.1.0/24", "[fd09::2]:4000"]}, "match": {"slurm_accounts": ["p"]},
                  "members": {"users": [USER]}},
            "Q": {"mode": "ownership", "network": {"allow": []}},
            "trial": {"mode": "audit"}}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    wire.connect_hosts()
    sh(f"""mkdir -p /etc/slurm; echo 'SlurmctldHost=head({CONTROLLER})' > /etc/slurm/slurm.conf
        mv /etc/resolv.conf /run/resolv.conf || true; echo 'nameserver {NAME_SERVER}' > /etc/resolv.conf""")
    yield
    sh("rm /etc/slurm/slurm.conf /etc/resolv.conf; mv /run/resolv.conf /etc || true")


@pytest.fixture
def agent(node):
    return node.use(PROJECTS)


@pytest.mark.core
@pytest.mark.parametrize("kind", [TCP, UDP])
def test_a_project_reaches_only_what_is_listed_and_its_own_node(agent, p, kind):
    with remote_listener(kind, 4000) as listed, remote_listener(kind, 4001) as other, listener(None, kind) as own:
        assert [[reach(p, server, address) for server in (listed, other)] for address in (
            "10.9.1.2", "::ffff:10.9.1.2", "fd09::2", "10.9.0.2", "fd09:1::2")] == [
                ["ok", "ok"], ["ok", "ok"], ["ok", "EPERM"], ["EPERM", "EPERM"], ["EPERM", "EPERM"]]
        assert {reach(None, other, address) for address in wire.REMOTE} == {"ok"}
        assert {reach(p, own, address) for address in ["127.0.0.1", "::1", *wire.OWN]} == {"ok"}
    assert agent.summary()[:2] == [("unlisted_address", "connect", "[fd09::2]:4001"),
                                   ("unlisted_address", "connect", "10.9.0.2:4000")]


def test_it_reaches_the_name_server_and_slurm_and_a_job_its_nodes(agent, p):
    job, stepd, task = steps.new_step()
    assert steps.bind(stepd, job, has_nodes=True, nodes=["10.9.0.2"])["project"] == "P"
    with remote_listener(UDP, 53) as names, remote_listener(TCP, 6817) as slurm, remote_listener() as rank:
        assert [reach(p, names, address) for address in (NAME_SERVER, CONTROLLER)] == ["ok", "EPERM"]
        assert [reach(p, slurm, address) for address in (CONTROLLER, NAME_SERVER)] == ["ok", "EPERM"]
        assert [reach(task, rank, "10.9.0.2"), reach(task, rank, CONTROLLER), reach(p, rank, "10.9.0.2")] == [
            "ok", "EPERM", "EPERM"]
        assert reach(stepd, rank, CONTROLLER, user=None) == "ok"


def test_a_change_holds_at_once_for_a_socket_that_is_connected(node, agent, p):
    with remote_listener(UDP) as server, wire.made_by(lambda: socket.socket(type=UDP), p) as client:
        client.connect(("10.9.1.2", port_of(server)))
        for allowed, expected in ([], "EPERM"), (["10.9.1.2"], "ok"):
            node.key = None
            write_config(agent.config, {"P": {"network": {"allow": allowed}}})
            succeeds(bulkhead("reload", "--changed"))
            assert outcome(client.send, b"x") == expected
            assert has_arrived(server, 60 * (expected == "ok")) == (expected == "ok")


def test_no_other_kind_of_socket_or_route_leads_out(agent, p):
    def by_source_route(kind, port):
        client = socket.socket(type=kind | socket.SOCK_NONBLOCK)
        client.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\x83\x07\x04" + socket.inet_aton("10.9.0.2") + b"\0")
        client.sendto(b"x", ("10.9.1.2", port)) if kind == UDP else client.connect_ex(("10.9.1.2", port))

    for kind in TCP, UDP:
        attempt(p, by_source_route, kind, 4000, user=None)
        assert agent.summary()[-1] == ("unlisted_address", "connect", "10.9.0.2:4000")
    calls = [lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW),
             lambda: socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_UDP).sendto(bytes(8), ("10.9.0.2", 0))]
    assert [[attempt(cgroup, call, user=None) for call in calls] for cgroup in (p, None)] == [["EPERM"] * 2, ["ok"] * 2]


def test_a_sandboxs_relay_is_held_to_it(agent):
    with remote_listener() as server:
        port = port_of(server)
        hosts = "10.9.0.2", "10.9.1.2"
        client = f"import socket; print([socket.socket().connect_ex((each, {port})) == 0 for each in {hosts}])"
        assert succeeds(bulkhead("run", "--project", "P", *(f"--allow-host={each}:{port}" for each in hosts), "--",
                                 "/usr/bin/python3", "-Sc", client, user=USER)) == "[False, True]\n"
        assert (has_arrived(server, 60), has_arrived(server)) == (True, False)
    without_agent = bulkhead("run", "--project", "P", "--config", agent.config, "--", "true",
                             env={"BULKHEAD_SOCKET": "/run/none.sock", "PATH": "/usr/bin"})
    assert without_agent.returncode == 125 and "network.allow of project P" in without_agent.stderr


def test_learn_proposes_what_ownership_mode_has_recorded(node, agent, q):
    with remote_listener() as server:
        assert reach(q, server, "10.9.0.2") == reach(q, server, "fd09::2") == "ok"
        assert [each["enforced"] for each in stored("--project", "Q", "--reason", "unlisted_address")] == [False] * 2
        node.key = None
        succeeds(bulkhead("project", "apply", "-", input=succeeds(bulkhead("learn", "--project", "Q"))))
        succeeds(bulkhead("project", "set-mode", "Q", "enforce"))
        assert json.loads(succeeds(bulkhead("project", "show", "Q", "--json")))["network"] == {
            "allow": [f"10.9.0.2:{port_of(server)}", f"[fd09::2]:{port_of(server)}"]}
        assert [reach(q, server, address) for address in ("10.9.0.2", "fd09::2", "10.9.1.2")] == ["ok", "ok", "EPERM"]


def request(kind):
    return struct.pack("!IHHH", 16, 42 << 8, 0, kind) + bytes(10)


SUBMIT, UPDATE, ATTACH = request(4003), request(3001), request(6007)


def received_of(cgroup, pieces, flags=0):
    """What slurmctld gets of the pieces, each of which is sent in a segment of its own where TCP lets it."""
    def send():
        client = socket.create_connection((CONTROLLER, 6817))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setsockopt(socket.SOL_SOCKET, 60, 1)  # SO_ZEROCOPY
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        for piece in pieces:
            client.send(piece, flags)
        return client

    with remote_listener(TCP, 6817) as server, wire.made_by(send, cgroup), server.accept()[0] as connection:
        data = b""
        while select.select([connection], [], [], 0.5)[0]:  # long enough for the first retransmission
            data += connection.recv(100)
        return data


@pytest.mark.core
def test_slurm_gets_no_request_that_acts_on_other_jobs(agent, q):
    assert received_of(q, [SUBMIT]) == received_of(q, [SUBMIT[:4], SUBMIT[4:]]) == SUBMIT
    assert received_of(None, [UPDATE]) == received_of(new_cgroup(project="trial"), [UPDATE]) == UPDATE
    agent.denials()
    assert received_of(q, [ATTACH]) == b""
    assert ("slurm_request", "connect", f"{CONTROLLER}:6817") in agent.summary()
    assert received_of(q, [UPDATE[:8], UPDATE[8:9], UPDATE[9:]]) == UPDATE[:8]
    assert received_of(q, [SUBMIT, UPDATE]) == SUBMIT
    assert received_of(q, [SUBMIT], flags=socket.MSG_OOB) == b""
    assert received_of(q, [SUBMIT], flags=0x4000000) == b""  # MSG_ZEROCOPY, after which it could become another


def test_slurm_files_that_cannot_be_read_are_bad_health_and_cost_no_other_rule(agent, p, q):
    def is_reported():
        status = bulkhead("status")
        return status.returncode == 1 and "Slurm's requests may go unchecked" in status.stdout

    with stalls.fuse(WORK / "slurm") as hung, remote_listener(UDP, 53) as names:
        sh(f"cp /etc/slurm/slurm.conf /etc/resolv.conf {WORK}; mkdir {WORK}/slurm/unreadable.conf")
        try:
            sh(f"""echo 'include {WORK}/slurm/unreadable.conf' >> /etc/slurm/slurm.conf
                echo 'nameserver 10.9.0.2' > /etc/resolv.conf""")
            succeeds(bulkhead("reload"))
            assert is_reported() and reach(p, names, "10.9.0.2") == "ok" and received_of(q, [UPDATE]) == b""
            os.rmdir(WORK / "slurm/unreadable.conf")
            succeeds(bulkhead("reload"))
            assert not is_reported()
            with hung():
                succeeds(bulkhead("reload"))
                eventually(is_reported)
        finally:
            sh(f"cp {WORK}/slurm.conf /etc/slurm; cp {WORK}/resolv.conf /etc")
        eventually(lambda: not is_reported())
        succeeds(bulkhead("reload"))
        assert reach(p, names, "10.9.0.2") == "EPERM"


@pytest.mark.slow
def test_a_refused_request_does_not_arrive_once_its_workload_has_ended(agent):
    ended = new_cgroup(project="Q")
    with remote_listener(TCP, 6817) as server:
        child(lambda: socket.create_connection((CONTROLLER, 6817)).sendall(UPDATE), ended)
        os.rmdir(f"{CGROUPS}{ended}")
        with server.accept()[0] as connection:
            assert not select.select([connection], [], [], 4)[0]
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
