"""With one host allowed, nothing else is reached."""

import itertools
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

import internet as fake
from conftest import WITH_AGENT, rest, rules
from internet import OTHER, PRIVATE, PUBLIC, PUBLIC_6

ONE_HOST = ["--allow-host", "api.example.test"]
REQUEST_KEY = {"x86_64": 249, "aarch64": 218}[os.uname().machine]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def test_the_allowed_host_works_quietly_and_the_relay_ends_with_the_sandbox(user, internet):
    result = user.run(ONE_HOST, "curl", "-fsS", "https://api.example.test/one")
    assert (result.returncode, result.stderr) == (0, "")
    assert internet.seen() == [("GET", "api.example.test", "/one")] and user.refusals() == []
    eventually(lambda: not user.processes("bulkhead-relay") and not user.processes("bulkhead-conn"))


@pytest.mark.parametrize("host, port", [("other.example.test", 443), ("api.example.test", 80), (PUBLIC, 443),
                                        (PUBLIC_6, 443), (PRIVATE, 7), ("first.hosts.test", 443)])
def test_another_host_port_or_address_is_refused_and_recorded(user, internet, host, port):
    script = f"result(outcome(connect, '{host}', {port}))"
    assert user.python(ONE_HOST, script) == "ECONNREFUSED"
    assert internet.connections == internet.lookups == []
    [denial] = user.denials()
    assert (denial["reason"], denial["path"], denial["rule"]) == (
        "unlisted_host", f"[{host}]:{port}" if ":" in host else f"{host}:{port}", "--allow-host")
    assert denial["exe"] == os.path.realpath("/usr/bin/python3")
    assert user.python(None, script) == "ok"


@pytest.mark.parametrize("sandbox", [["--no-network"], {"network_policies": {}}, {"network_policies": None}])
def test_no_rule_allows_nothing_but_its_own_loopback(user, internet, sandbox):
    assert user.python(sandbox, """
        own = socket.create_server(("", 8000))
        probe = socket.socket(type=socket.SOCK_DGRAM)
        probe.connect(("192.0.2.99", 9))
        result([outcome(connect, host, 8000) for host in ("localhost", probe.getsockname()[0], "api.example.test")])
        """) == ["ok", "ok", "ECONNREFUSED"]
    assert internet.connections == []


def test_no_datagram_or_lookup_leaves(user, internet):
    script = f"""
        def send(host):
            channel = socket.socket(type=socket.SOCK_DGRAM)
            channel.connect((host, 443))
            channel.send(b"data")
            channel.recv(10)
        def ask(server):
            channel = socket.socket(type=socket.SOCK_DGRAM)
            channel.sendto(b"ab\\1\\0\\0\\1" + bytes(6) + b"\\6secret\\4test\\0\\0\\20\\0\\1", (server, 53))
            channel.recv(512)
        socket.getaddrinfo("secret.example.test", 443), ask("{fake.NAME_SERVER}")
        result([outcome(send, host) for host in ("api.example.test", "{PUBLIC}")])"""
    assert user.python(ONE_HOST, script) == ["ECONNREFUSED"] * 2
    assert internet.datagrams == internet.lookups == []
    eventually(lambda: set(user.refusals()) == {("not_tcp", "api.example.test:443"), ("not_tcp", f"{PUBLIC}:443")})
    assert user.python(None, script) == ["ok"] * 2
    assert {"secret.example.test", "secret.test"} <= set(internet.lookups)


def test_other_kinds_of_socket_lead_nowhere(user, internet):
    script = f"""
        import ctypes
        libc = ctypes.CDLL(None, use_errno=True)
        def ring():
            if libc.syscall(425, 1, ctypes.create_string_buffer(120)) < 0:
                raise OSError(ctypes.get_errno(), "")
        def key():  # with no text for a helper, it only searches
            if libc.syscall({REQUEST_KEY}, b"user", b"none", None, 0) < 0:
                raise OSError(ctypes.get_errno(), "")
        def multipath():
            socket.socket(proto=262).connect(("{PUBLIC}", 7))
        def fast_open():
            socket.socket().sendto(b"data", socket.MSG_FASTOPEN, ("{PUBLIC}", 7))
        result([outcome(each) for each in (multipath, fast_open, ring, key, lambda: socket.socket(socket.AF_VSOCK))])"""
    assert user.python(ONE_HOST, script) == ["ECONNREFUSED", "ECONNREFUSED", "ENOSYS", "ENOSYS", "EAFNOSUPPORT"]
    assert internet.connections == []
    assert user.python(None, script) == ["ok", "ok", "ok", "ENOKEY", "ok"]


def test_even_root_gets_no_raw_socket_and_changes_no_route(user):
    script = """result([outcome(socket.socket, socket.AF_INET, socket.SOCK_RAW, 6),
                        outcome(socket.socket, socket.AF_PACKET, socket.SOCK_RAW),
                        outcome(socket.socket().setsockopt, socket.SOL_SOCKET, socket.SO_MARK, 1)])"""
    for identity in {}, {"user": None, "group": None, "extra_groups": None, "cwd": "/usr/share"}:
        assert user.python(ONE_HOST, script, **identity) == ["EPERM"] * 3
    socket.socket(socket.AF_INET, socket.SOCK_RAW, 6).close()


@pytest.mark.parametrize("path", ["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"])
def test_the_name_services_sockets_are_closed(user, path):
    if not WITH_AGENT:  # whose socket is there, in a guest that may be changed
        fake.checked(fake.libc.mount(b"run", b"/run", b"tmpfs", 0, b"mode=755"))
    try:
        Path(path).parent.mkdir(parents=True)
        with socket.create_server(path, family=socket.AF_UNIX):
            os.chmod(path, 0o666)
            script = f"result(outcome(socket.socket(socket.AF_UNIX).connect, '{path}'))"
            assert (user.python(ONE_HOST, script), user.python([], script)) == ("EACCES", "ok")
    finally:
        os.unlink(path) if WITH_AGENT else fake.checked(fake.libc.umount2(b"/run", 2))


@pytest.mark.parametrize("answer", [["127.0.0.1"], ["0.0.0.0"], ["::1"], ["::ffff:127.0.0.1"], [PUBLIC, "127.0.0.1"]])
def test_a_name_never_leads_to_loopback(user, internet, answer):
    internet.zone["api.example.test"] = answer
    assert user.status(ONE_HOST, "https://api.example.test/") == 0
    assert internet.connections == [] and user.refusals() == [("forbidden_address", "api.example.test:443")]
    assert user.status(None, "https://api.example.test/") == 200


def test_the_address_that_was_checked_is_the_one_that_is_dialled(user, internet):
    answers = itertools.cycle([[PUBLIC], ["127.0.0.1"]])
    internet.zone["api.example.test"] = lambda kind: next(answers) if kind == 1 else []
    assert [user.status(ONE_HOST, "-4", "https://api.example.test/") for _ in range(4)] == [200, 0] * 2
    assert internet.connections == [(PUBLIC, 443)] * 2


@pytest.mark.parametrize("endpoint, status", [
    ({"host": "db.example.test"}, 200), ({"host": "*.example.test"}, 0),
    ({"host": "*.example.test", "allowed_ips": ["10.1.0.0/16"]}, 200), ({"allowed_ips": [PRIVATE]}, 200),
    ({"host": "db.example.test", "allowed_ips": ["10.2.0.0/16"]}, 0)])
def test_a_private_address_needs_an_exact_name_or_allowed_ips(user, internet, endpoint, status):
    internet.zone["db.example.test"] = [PRIVATE]
    assert user.status(rules({**endpoint, "ports": [80, 443]}), "https://db.example.test/") == status
    assert len(internet.connections) == (status == 200)


def test_a_wrong_server_name_or_host_is_refused(user, internet):
    by_name = ["--connect-to", "::api.example.test:", "https://other.example.test/"]
    no_name = ["-k", "--connect-to", "::api.example.test:", f"https://{PUBLIC}/"]
    by_host = ["-H", "Host: other.example.test"]
    inspected = rules(rest(access="full"))
    for sandbox, words, status in [(ONE_HOST, by_name, 0), (ONE_HOST, no_name, 0), (inspected, by_name, 0),
                                   (["--allow-host=api.example.test:80"], [*by_host, "http://api.example.test/"], 403),
                                   (inspected, [*by_host, "https://api.example.test/"], 403)]:
        assert user.status(sandbox, *words) == status
        assert internet.requests == [] and user.refusals()[0][0] == "wrong_host"
        assert user.status(None, *words) == 200
        internet.reset()


def test_a_later_request_cannot_change_its_host_and_nothing_else_passes_on_a_web_port(user, internet):
    answers = user.python(["--allow-host=api.example.test:80"], r"""result([
        exchange(connect("api.example.test", 80), text) for text in [
            b"GET /1 HTTP/1.1\r\nHost: api.example.test\r\n\r\nGET /2 HTTP/1.1\r\nHost: other.example.test\r\n\r\n",
            b"\r\nGET http://other.example.test/ HTTP/1.1\r\nHost: api.example.test\r\n\r\n",
            b"GET /3\r\nHost: other.example.test\r\n\r\n"]])""")
    assert answers[0].startswith("HTTP/1.1 200") and "}HTTP/1.1 403" in answers[0]
    assert answers[1].startswith("HTTP/1.1 400") and answers[2] == ""
    assert internet.seen() == [("GET", "api.example.test", "/1")]


def test_a_redirect_leads_nowhere(user, internet):
    internet.routes["/away"] = lambda web: web.send(b"", 302, Location="https://other.example.test/there")
    assert user.run(ONE_HOST, "curl", "-sL", "https://api.example.test/away").returncode == 7
    assert [host for _, host, _ in internet.seen()] == ["api.example.test"]
    assert user.status(None, "-L", "https://api.example.test/away") == 200


def test_names_in_the_hosts_file_are_told_apart(user, internet):
    both = ["--allow-host", "first.hosts.test,second.hosts.test"]
    assert [user.status(both, f"https://{name}.hosts.test/") for name in ("first", "second", "third")] == [200, 200, 0]
    assert [each["address"] for each in internet.requests] == [OTHER] * 2


def test_only_a_listed_program_or_its_children_connect(user, internet):
    shell = shutil.copy("/bin/sh", user.work / "listed")
    policy = rules({"host": "api.example.test", "port": 443}, binaries=[f"{user.work}/l*"])
    fetch = "curl -sf https://api.example.test/; echo $?"
    assert user.output(policy, "sh", "-c", fetch) == "7\n" and internet.connections == []
    assert {(each["reason"], each["comm"]) for each in user.denials()} == {("unlisted_program", "curl")}
    assert user.output(policy, shell, "-c", fetch).endswith("}0\n")
    outer = f"{user.binary} run --policy ../policy.yaml -- curl -s https://api.example.test/; echo $?"
    assert user.output(None, shell, "-c", outer) == "7\n"  # an ancestor outside the sandbox does not count


def test_nothing_gets_out_once_the_relay_is_dead(user, internet):
    with user.start_python(["--allow-host=api.example.test:7"], """
            channel = connect("api.example.test", 7)
            print(channel.recv(6).decode(), end=""), input()
            result([outcome(connect, host, 7) for host in (channel.getpeername()[0], "192.0.2.10")])""") as workload:
        assert workload.stdout.readline() == "hello\n"
        [relay] = user.processes("bulkhead-relay")
        os.kill(relay, signal.SIGKILL)
        eventually(lambda: not user.processes("bulkhead-conn"))
        assert workload.communicate("\n")[0] == '["ECONNREFUSED", "ECONNREFUSED"]\n'
    assert len(internet.connections) == 1


def test_what_the_command_leaves_running_keeps_its_network(user, internet):
    late = "(read line < go; curl -s https://api.example.test/late) > /dev/null 2>&1 &"
    user.output(ONE_HOST, "sh", "-c", f"mkfifo go; {late}")
    (user.work / "go").write_text("\n")
    assert eventually(internet.seen) == [("GET", "api.example.test", "/late")]
    eventually(lambda: not user.processes("bulkhead-relay"))


def test_what_cannot_be_enforced_is_refused(user, internet):
    with socket.socket() as inherited:
        result = user.run(ONE_HOST, "true", pass_fds=[inherited.fileno()])
    assert result.returncode == 125 and "descriptor: an inherited socket" in result.stderr
    without = [*ONE_HOST, "--layers", "landlock", "--accept-gap", "mounts,supervisor"]
    result = user.run(without, "true")
    assert result.returncode == 125 and "network: every host can be reached" in result.stderr
    assert user.status([*without, "--accept-gap", "network"], "https://other.example.test/") == 200
    alone = shutil.copy(user.binary, user.work)
    result = user.execute(alone, "run", "--no-network", "--", "true")
    assert result.returncode == 125 and "need the program bulkhead-relay" in result.stderr
    shutil.copy("/bin/false", user.work / "bulkhead-relay")
    result = user.execute(alone, "run", "--no-network", "--", "true")
    assert result.returncode == 125 and "the relay has not started" in result.stderr
