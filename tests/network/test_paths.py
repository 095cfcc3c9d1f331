"""The ways that allowed traffic takes: IPv6, the loopbacks and the site's proxy, and many connections at once."""

import base64
import re
import resource
import socket
import socketserver
import threading
from pathlib import Path

import pytest

import internet as fake
from conftest import rest, rules
from internet import OTHER, PUBLIC, PUBLIC_6

ECHO = ["--allow-host=api.example.test:7"]


def test_ipv6_works_on_either_side(user, internet):
    internet.zone["six.example.test"] = [PUBLIC_6]
    hosts = ["--allow-host", f"six.example.test,api.example.test,[{PUBLIC_6}]:80"]
    for words in (["-4", "https://six.example.test"], ["-6", "https://six.example.test"],
                  ["-6", "https://api.example.test"], [f"http://[{PUBLIC_6}]/"]):
        assert user.status(hosts, *words) == 200
    assert [each["address"] for each in internet.requests] == [PUBLIC_6, PUBLIC_6, PUBLIC, PUBLIC_6]


def test_any_protocol_passes_both_ways_and_half_closed(user):
    assert user.python(ECHO, """
        import threading
        channel, sent = connect("api.example.test", 7), b"\\0" + os.urandom(20 << 20)
        greeting = channel.recv(6)
        threading.Thread(target=lambda: (channel.sendall(sent), channel.shutdown(socket.SHUT_WR))).start()
        result([greeting.decode(), channel.makefile("rb").read() == sent])""") == ["hello\n", True]


def test_a_server_that_is_down_refuses_as_it_would_outside(user):
    assert user.python(["--allow-host=api.example.test:9"], "result(outcome(connect, 'api.example.test', 9))") == (
        "ECONNREFUSED")
    assert user.refusals() == []


def test_the_workload_may_listen_on_a_port_that_it_also_reaches(user):
    assert user.python(["--allow-host=api.example.test:8000"], r"""
        def fetch():
            return exchange(connect("api.example.test", 8000), b"GET / HTTP/1.0\r\n\r\n")[:12]
        before = fetch()
        own = socket.create_server(("", 8000))
        result([before, fetch()])""") == ["HTTP/1.1 200"] * 2


def test_a_search_domain_does_not_hide_an_allowed_name(user, internet):
    searching = {"LOCALDOMAIN": "cluster.test", "RES_OPTIONS": "ndots:5"}
    assert user.status(["--allow-host=api.example.test"], "https://api.example.test", env=searching) == 200


def test_a_port_of_the_machines_loopback_is_reached_only_if_listed(user, internet):
    script = "result([outcome(connect, 'localhost', 8000), outcome(lambda: connect('127.0.0.1', 7).recv(6))])"
    assert user.python(["--no-network", "--connect", "7"], script) == ["ECONNREFUSED", "ok"]
    assert internet.connections == [("127.0.0.1", 7)]
    assert user.python({"network_policies": {}, "loopback": {"connect": [7, 8000]}}, script) == ["ok", "ok"]


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1"])
def test_a_server_inside_is_reached_from_the_machine_only_if_listed(user, inside):
    with user.start_python(["--no-network", "--listen", "3000"], f"""
            family = socket.getaddrinfo("{inside}", 0)[0][0]
            listed, unlisted = (socket.create_server(("{inside}", port), family=family) for port in (3000, 3001))
            print("listening")
            listed.accept()[0].sendall(b"from inside")
            input()""") as server:
        assert server.stdout.readline() == "listening\n"
        with socket.create_connection(("127.0.0.1", 3000)) as browser:
            assert browser.recv(20) == b"from inside"
        for address in ("127.0.0.1", 3001), (PUBLIC, 3000):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)
        second = user.run(["--no-network", "--listen", "3000"], "true")
        assert second.returncode == 125 and "port 3000 of the loopback: Address already in use" in second.stderr
        server.communicate("\n")
    assert user.run(["--no-network", "--listen", "3000"], "true").returncode == 0  # at once, as after Ctrl-C


class Proxy(socketserver.StreamRequestHandler):
    """Tunnels to port 443 only, and takes every name for OTHER."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        method, target, _ = head.split(None, 2)
        self.server.seen.append((method, target, base64.b64encode(b"me:p@ss").decode() in head))
        if method != "CONNECT" or not target.endswith(":443"):
            self.wfile.write(b"HTTP/1.1 403 No\r\n\r\n" if method == "CONNECT" else b"HTTP/1.1 204 Mine\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        server = socket.create_connection((OTHER, 443))

        def copy(source, sink):
            while piece := source.recv(1 << 16):
                sink.sendall(piece)

        threading.Thread(target=copy, args=(server, self.request), daemon=True).start()
        copy(self.request, server)


def test_the_relay_uses_the_sites_proxy_and_the_workload_cannot(user, internet):
    proxy = fake.serve(fake.Server(("::1", 3128), Proxy))
    proxy.seen = []
    url = "http://me:p%40ss@localhost:3128/"
    site = {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "localhost, .near.test,near.example.test"}
    internet.zone.update({"far.example.test": [], "local.example.test": ["127.0.0.1"]})
    policy = rules({"host": "*.example.test", "ports": [80, 443, 8000]}, rest(access="read-only"))
    urls = ["https://far.example.test", "https://api.example.test", "https://near.example.test",
            "http://far.example.test/x", "http://any.example.test:8000", "https://local.example.test",
            "https://elsewhere.test", "http://localhost:3128"]
    assert [user.status(policy, "-4", url, env=site) for url in urls] == [200, 200, 200, 204, 200, 0, 0, 0]
    assert [each["address"] for each in internet.requests] == [OTHER, OTHER, PUBLIC, PUBLIC]
    assert proxy.seen == [("CONNECT", "far.example.test:443", True), ("CONNECT", "api.example.test:443", True),
                          ("GET", "http://far.example.test:80/x", True), ("CONNECT", "any.example.test:8000", True)]
    assert "3128" not in user.output(policy, "env", env=site)
    result = user.run(policy, "true", env={"HTTPS_PROXY": "socks5://me:secret@localhost"})
    assert result.returncode == 125 and "HTTPS_PROXY: " in result.stderr and "secret" not in result.stderr
    proxy.shutdown()
    proxy.server_close()


@pytest.mark.slow
@pytest.mark.parametrize("sandbox, opening", [(["--allow-host=api.example.test:80"], "connect('api.example.test', 80)"),
                                              (rules(rest(access="full")), "context.wrap_socket(connect("
                                               "'api.example.test', 443), server_hostname='api.example.test')")],
                         ids=["plain", "inspected"])
def test_a_thousand_connections_and_a_client_that_never_reads_take_little_memory(user, internet, sandbox, opening):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    stalled = threading.Semaphore(0)

    def endless(web):
        web.request.settimeout(1)
        try:
            web.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                web.wfile.write(bytes(1 << 16))
        except TimeoutError:
            stalled.release()
            threading.Event().wait(60)

    internet.routes["/endless"] = endless
    with user.start_python(sandbox, f"""
            from concurrent.futures import ThreadPoolExecutor
            context = ssl.create_default_context()
            def ask(path):
                channel = {opening}
                channel.sendall(b"GET /%s HTTP/1.1\\r\\nHost: api.example.test\\r\\n\\r\\n" % path)
                return channel, channel.recv(12)
            held = list(ThreadPoolExecutor(100).map(ask, [b"small"] * 1000 + [b"endless"] * 20))
            print(sum(answer == b"HTTP/1.1 200" for _, answer in held)), input()""") as workload:
        assert workload.stdout.readline() == "1020\n"
        for _ in range(20):
            stalled.acquire()
        [relay] = user.processes("bulkhead-relay")
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{relay}/status").read_text())[1]) >> 10
        print(f"the relay's peak: {peak} MiB")
        workload.communicate("\n")
    assert peak < 100


def test_a_trace_cannot_bring_back_the_proxys_password(user):
    proxy = fake.serve(fake.Server(("::1", 3129), Proxy))
    proxy.seen = []
    for method in "GET", "TRACE":
        assert user.status(["--allow-host=api.example.test:80"], "-X", method, "http://api.example.test/",
                           env={"http_proxy": "http://me:p%40ss@localhost:3129"}) == 204
    assert [(method, has_password) for method, _, has_password in proxy.seen] == [("GET", True), ("TRACE", False)]
    proxy.shutdown()
    proxy.server_close()


@pytest.mark.slow
def test_another_user_cannot_take_all_connections_through_a_listed_port(user):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with user.start_python([*ECHO, "--listen", "3000"], """
            server = socket.create_server(("127.0.0.1", 3000), backlog=4096)
            print("listening"), input()
            result(outcome(connect, "api.example.test", 7))""") as workload:
        assert workload.stdout.readline() == "listening\n"
        idle = [socket.create_connection(("127.0.0.1", 3000)) for _ in range(2100)]
        assert idle[-1].recv(1) == b""  # turned away, so the relay has seen them all
        assert workload.communicate("\n")[0] == '"ok"\n'
