"""A second host at the end of a veth pair, and sockets that are made in a chosen cgroup."""

import contextlib
import functools
import os
import select
import socket

from harness import USER, checked, child, libc, outcome, sh

TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
OWN = ["10.9.0.1", "fd09::1"]
REMOTE = ["10.9.0.2", "10.9.0.3", "10.9.1.2", "fd09::2", "fd09::3", "fd09:1::2"]


@functools.cache
def connect_hosts():
    remote = "; ".join(f"ip address add {each}/16 dev eth0 {'nodad' * (':' in each)}" for each in REMOTE)
    sh(f"""ip netns add remote; ip link add wire type veth peer name eth0 netns remote
        ip address add {OWN[0]}/16 broadcast + dev wire; ip address add {OWN[1]}/16 dev wire nodad; ip link set wire up
        nsenter --net=/run/netns/remote sh -ec '{remote}; ip link set eth0 up'""")


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def made_by(make, cgroup=None, user=USER):
    """The socket that `make` returns in a process there."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        def send():
            with make() as made:
                socket.send_fds(theirs, [b"."], [made.fileno()])

        child(send, cgroup, user)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def listening(kind, port=0, address="::"):
    server = socket.socket(family_of(address), kind)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind((address, port))
    if kind == TCP:
        server.listen(4096)
    return server


def listener(cgroup, kind=TCP, port=0, user=USER):
    """On every address of both families."""
    return made_by(lambda: listening(kind, port), cgroup, user)


def remote_listener(kind=TCP, port=0, address="::"):
    def make():
        checked(libc.setns(os.open("/run/netns/remote", os.O_RDONLY), 0))
        return listening(kind, port, address)

    return made_by(make, user=None)


def port_of(server):
    return server.getsockname()[1]


def send(kind, address, port, data=b"x"):
    with socket.socket(family_of(address), kind) as client:
        client.sendto(data, (address, port)) if kind == UDP else client.connect((address, port))


def has_arrived(server, timeout=0):
    """Takes one connection or datagram."""
    if not select.select([server], [], [], timeout)[0]:
        return False
    with contextlib.ExitStack() as accepted:
        accepted.enter_context(server.accept()[0]) if server.type == TCP else server.recv(100)
    return True


def reach(cgroup, server, address="127.0.0.1", user=USER):
    """The sender's outcome, which must agree with what the server gets."""
    result = child(lambda: outcome(send, server.type, address, port_of(server)), cgroup, user)
    assert has_arrived(server, 60 if result == "ok" else 0) == (result == "ok"), result
    return result
