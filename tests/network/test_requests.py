"""`protocol: rest`, and credentials."""

import base64
import json
import threading

import pytest

from conftest import rest, rules

URL = "https://api.example.test"
FULL = rules(rest(access="full"))
SECRET = "made-up-secret-0123456789"


def test_a_request_is_decided_by_method_path_and_query(user, internet):
    policy = rules(rest(rules=[{"allow": {"method": "GET", "path": "/repos/*", "query": {"page": {"any": ["1", "2"]}}}},
                               {"allow": {"method": "post", "path": "/repos/**"}}],
                        deny_rules=[{"method": "*", "path": "/repos/*/keys"}]))
    allowed = [("GET", "/repos/a?page=2"), ("POST", "/repos/a/b")]
    refused = [("GET", "/repos/a"), ("GET", "/repos/a?page=1&page=3"), ("GET", "/repos/a/b?page=1"),
               ("PUT", "/repos/a"), ("POST", "/repos/a/keys"), ("POST", "/repos/a/%6beys/"),
               ("POST", "/repos/../x"), ("POST", "/repos/a%2fb")]
    script = "; ".join(f"curl -so/dev/null -w'%{{http_code}} ' --path-as-is -X{method} '{URL}{path}'"
                       for method, path in allowed + refused)
    assert user.output(policy, "sh", "-c", script).split() == ["200"] * 2 + ["403"] * 8
    assert [(method, path) for method, _, path in internet.seen()] == allowed
    assert {key: user.denials()[0][key] for key in ("reason", "operation", "access", "path", "comm", "count")} == {
        "reason": "forbidden_request", "operation": "request", "access": "GET", "comm": "curl", "count": 2,
        "path": "api.example.test:443/repos/a"}
    assert user.output(None, "sh", "-c", script).split() == ["200"] * 10


def test_a_refusal_tells_the_program_why_and_audit_only_records(user, internet):
    assert "DELETE api.example.test:443/x is refused (forbidden_request, at " in user.output(
        rules(rest(access="read-write")), "curl", "-sXDELETE", f"{URL}/x")
    assert user.status(rules(rest(access="read-write")), "-XPOST", "-HX-HTTP-Method-Override: delete", URL) == 403
    assert internet.requests == []
    assert user.status(rules({"host": "api.example.test", "port": 443, "protocol": "rest", "access": "read-only"}),
                       "-XDELETE", URL) == 200
    assert [(each["reason"], each["enforced"]) for each in user.denials()] == [("forbidden_request", False)]


def test_a_request_that_could_be_read_in_two_ways_is_refused(user, internet):
    heads = ["Content-Length: 4\r\nTransfer-Encoding: chunked", "Content-Length: 4\r\nContent-Length: 0",
             "Content-Length: +4", "Transfer-Encoding: gzip, chunked", "Transfer-Encoding : chunked",
             "Transfer_Encoding: chunked", "X: a\r\n Content-Length: 4", "X: a\nContent-Length: 4", "X: a\rb",
             "Host: api.example.test"]
    requests = [f"POST / HTTP/1.1\r\nHost: api.example.test\r\n{head}\r\n\r\n0\r\n\r\n" for head in heads] + [
        "GET / HTTP/1.1\r\n\r\n", "CONNECT api.example.test:22 HTTP/1.1\r\nHost: api.example.test\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "GET  / HTTP/1.1\r\nHost: api.example.test\r\n\r\n"]
    answers = user.python(FULL, f"""result([exchange(secure("api.example.test"), text.encode())[:12]
                                            for text in {requests!r}])""")
    assert answers == ["HTTP/1.1 400"] * len(requests)
    assert internet.requests == [] and {reason for reason, _ in user.refusals()} == {"ambiguous_request"}


def test_bodies_pass_whole_and_hide_no_request(user, internet):
    (user.work / "large").write_bytes(b"0123456789" * 500_000)
    for flags in [], ["-HTransfer-Encoding: chunked"]:
        answer = json.loads(user.output(FULL, "curl", "-sf", "--data-binary", "@large", *flags, URL))
        assert answer["body"] == "0123456789" * 500_000
    internet.reset()
    hidden = "DELETE / HTTP/1.1\r\nHost: api.example.test\r\n\r\n"
    text = ("HEAD /1 HTTP/1.1\r\nHost: api.example.test\r\nConnection: Upgrade, Host\r\nUpgrade: h2c\r\n\r\n"
            f"GET /2 HTTP/1.1\r\nHost: api.example.test\r\nContent-Length: {len(hidden)}\r\n\r\n{hidden}")
    user.python(rules(rest(access="read-only")), f"result(exchange(secure('api.example.test'), {text.encode()}))")
    first, second = internet.requests
    assert first["headers"] == {"Host": "api.example.test"}
    assert (second["body"], second["headers"]["Connection"]) == (hidden, "close")


@pytest.mark.parametrize("sandbox", [FULL, ["--allow-host", "api.example.test"]])
def test_an_event_arrives_before_the_next_is_sent(user, internet, sandbox):
    seen = threading.Event()

    def events(web):
        web.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
                        b"8\r\ndata: 1\n\r\n")
        seen.wait()
        web.wfile.write(b"8\r\ndata: 2\n\r\n0\r\n\r\n")

    internet.routes["/events"] = events
    with user.start(sandbox, "curl", "-sN", f"{URL}/events") as client:
        assert client.stdout.readline() == "data: 1\n"
        seen.set()
        assert client.communicate()[0] == "data: 2\n"


@pytest.mark.parametrize("switches", [True, False])
def test_only_a_server_that_switches_gets_a_websocket(user, internet, switches):
    def upgrade(web):
        web.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        web.wfile.write(web.rfile.readline())
        web.close_connection = True

    internet.routes.update({"/socket": upgrade} if switches else {})
    answer = user.python(rules(rest(access="read-only")), r"""result(exchange(secure("api.example.test"),
        b"GET /socket HTTP/1.1\r\nHost: api.example.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        b"DELETE / HTTP/1.1\r\nHost: api.example.test\r\n\r\n"))""")
    assert answer.endswith("\r\n\r\nDELETE / HTTP/1.1\r\n") if switches else "HTTP/1.1 403" in answer
    assert len(internet.requests) == 1


def test_the_real_server_is_verified_and_each_sandbox_has_its_own_authority(user, internet):
    assert user.status(rules(rest("api.elsewhere.test", access="full")), "-k", "https://api.elsewhere.test") == 502
    assert user.status(FULL, "-k", URL, env={"SSL_CERT_FILE": "/dev/null"}) == 502
    assert internet.requests == [] and user.refusals() == [("unverified_server", "api.example.test:443")]
    user.output(FULL, "sh", "-c", "cp $SSL_CERT_FILE first.pem; ! grep -r PRIVATE $(dirname $SSL_CERT_FILE)")
    assert user.status(FULL, "--cacert", "first.pem", URL) == 0 and user.status(FULL, URL) == 200


@pytest.mark.parametrize("flags", [[], ["--deny", "**/.env"]], ids=["alone", "supervised"])
def test_the_authorities_are_whole_from_the_first_instruction(user, flags):
    for _ in range(10):
        assert user.output([*user.flags(FULL), *flags], "sh", "-c", "read line < $SSL_CERT_FILE; echo $line") == (
            "-----BEGIN CERTIFICATE-----\n")


def with_credential(**keys):
    return rules({"host": "*.example.test", "ports": [80, 443]},
                 credentials=[{"variable": "TOKEN", "hosts": ["api.example.test"], **keys}])


def test_only_the_named_hosts_get_the_credential_and_only_to_authenticate(user, internet):
    user.output(with_credential(header="X-Own"), "sh", "-ec", f"""
        curl -s -H "Authorization: Bearer $TOKEN" -H "X-Own: $COPY" -H "User-Agent: $TOKEN" -d $TOKEN {URL}/$TOKEN
        curl -s -u "me:$TOKEN" {URL}
        curl -s -H "Authorization: Bearer $TOKEN" https://other.example.test http://api.example.test
        curl -s -XTRACE -H "Authorization: Bearer $TOKEN" {URL}""", env={"TOKEN": SECRET + "\n", "COPY": f"a={SECRET}"})
    first, basic, *others = internet.requests
    assert (first["headers"].pop("Authorization"), first["headers"].pop("X-Own")) == (f"Bearer {SECRET}", f"a={SECRET}")
    assert basic["headers"]["Authorization"] == "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert len(others) == 3 and SECRET not in json.dumps([first, others])


def test_the_workload_finds_the_credential_nowhere(user, internet):
    (user.work / ".env").write_text("denied, so that a supervisor runs")
    flags = [*user.flags(with_credential()), "--deny", "**/.env"]
    script = f"""env; cat /proc/*/environ /proc/*/cmdline $(dirname $SSL_CERT_FILE)/* | tr -cd '[:print:]'
        curl -s -H "Authorization: Bearer $TOKEN" {URL}; curl -s -u "me:$TOKEN" {URL}
        curl -s -H "Authorization: Bearer $TOKEN" -H "Host: wrong" {URL}"""
    result = user.run(flags, "sh", "-c", script, env={"TOKEN": SECRET})
    assert '"Authorization": "Bearer ****' in result.stdout and "TOKEN=bulkhead-placeholder-TOKEN-0" in result.stdout
    everything = result.stdout + result.stderr + json.dumps(user.denials())
    assert SECRET not in everything and internet.requests[1]["headers"]["Authorization"] not in everything
    assert SECRET in user.run([], "sh", "-c", script, env={"TOKEN": SECRET}).stdout


def test_a_credential_needs_the_relay(user):
    for sandbox, cause in [({"credentials": [{"variable": "TOKEN", "hosts": ["a.test"]}]}, "add network_policies"),
                           (with_credential(), "TOKEN has several lines")]:
        result = user.run(sandbox, "true", env={"TOKEN": f"{SECRET}\r\nX: y"})
        assert result.returncode == 125 and cause in result.stderr and SECRET not in result.stderr
    assert list((user.home / "run").glob("bulkhead-authorities-*")) == []
