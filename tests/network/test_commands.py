"""What `why`, `check` and `learn` say of the network."""

import json

import pytest

from conftest import rest, rules


def test_why_gives_the_verdict_the_rule_and_a_remedy_that_works(user):
    flags = user.flags(rules(rest(access="read-only"), binaries=["/usr/bin/curl"]))

    def why(*words):
        result = user.bulkhead("why", "--json", *flags, *words)
        answer = json.loads(result.stdout)
        assert result.returncode == (not answer["allowed"]) and "relay" in answer["layers"]
        return answer["reason"], answer["remedy"]

    assert why("connect", "API.example.test.:443") == (None, None)
    assert why("connect", "api.example.test:443", "--program", "/bin/sh")[0] == "unlisted_program"
    assert why("connect", "api.example.test:443", "--request", "POST /x")[0] == "forbidden_request"
    assert why("connect", "169.254.169.254:80") == ("unlisted_host", "no rule reaches that address")
    for destination, url in ("other.example.test:443", "https://other.example.test"), ("localhost:80", "localhost"):
        reason, remedy = why("connect", destination)
        advice = remedy.removeprefix("add ").partition(",")[0].split()
        assert reason == "unlisted_host" and why(*advice, "connect", destination) == (None, None)
        assert (user.status(flags, url), user.status([*flags, *advice], url)) == (0, 200)


def test_check_names_each_endpoint_and_those_that_are_closed(user, internet):
    policy = rules(rest(access="full"), rest(protocol="graphql", access="read-only", path="/graphql"),
                   rest("chat.example.test", protocol="websocket", access="full"))
    result = user.bulkhead("check", "--json", user.flags(policy)[1])
    assert [(rule["path"], rule["rights"]) for rule in json.loads(result.stdout)["sections"][0]["rules"][-3:]] == [
        ("api.example.test:443", "requests by rule"), ("api.example.test:443/graphql", "closed"),
        ("chat.example.test:443", "closed")]
    assert "chat.example.test is closed, since bulkhead does not inspect websocket" in result.stderr
    urls = ["api.example.test/x", "api.example.test/graphql", "api.example.test/GraphQL/", "chat.example.test"]
    assert [user.status(policy, f"https://{url}") for url in urls] == [200, 403, 403, 0]
    assert internet.seen() == [("GET", "api.example.test", "/x")]


@pytest.mark.parametrize("flags, cause", [
    (["--allow-host", "https://a.test/x"], "with no scheme or path"), (["--allow-host", "*.test"], "two plain labels"),
    (["--allow-host", "a.test:0"], "not a port"), (["--allow-host", "localhost:5432"], "use --connect"),
    (["--no-network", "--connect", "80", "--listen", "80"], "both out of the sandbox and into it")])
def test_a_bad_flag_is_named(user, flags, cause):
    result = user.run(flags, "touch", "started")
    assert result.returncode == 125 and cause in result.stderr and not (user.work / "started").exists()


def test_learn_writes_the_hosts_that_a_run_used(user, internet):
    command = ["curl", "-sfo/dev/null", "https://api.example.test", "http://second.hosts.test:8000", "localhost"]
    assert user.bulkhead("learn", "-o", "../learned.yaml", "--", *command).returncode == 0
    assert (user.home / "learned.yaml").read_text().endswith("""network_policies:
  learned:
    endpoints:
      - {host: "api.example.test", port: 443}
      - {host: "second.hosts.test", port: 8000}
    binaries: [{path: "/**"}]
loopback: {connect: [80]}
""")
    learned = ["--policy", "../learned.yaml"]
    user.output(learned, *command)
    assert len(internet.requests) == 6 and user.status(learned, "https://other.example.test") == 0
    assert "network_policies: {}" in user.bulkhead("learn", "--", "true").stdout
    assert "network" not in user.bulkhead("learn", "--open-network", "--", *command).stdout


def test_a_middleware_that_names_no_host_is_an_error(user):
    misspelled = {"guard": {"middleware": "guard", "endpoints": {"includes": ["api.example.test"]}}}
    result = user.run(rules(rest(access="full"), network_middlewares=misspelled), "true")
    assert result.returncode == 125 and "endpoints.include" in result.stderr
