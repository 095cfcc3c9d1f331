"""Every endpoint of OpenShell's files is enforced or closed. Each method is held against a model of the manual."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from conftest import PRELUDE
from internet import PRIVATE

FILES = [Path(__file__).with_name("openshell.yaml"),
         *sorted(Path(os.environ.get("OPENSHELL_POLICIES", "/none")).glob("*.yaml"))]
METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
ACCESS = {"read-only": METHODS[:3], "read-write": METHODS[:6], "full": METHODS}
CLIENT = PRELUDE + """
import http.client
context = ssl.create_default_context()
def status(host, port, method, path):
    client = (http.client.HTTPSConnection(host, context=context) if port == 443
              else http.client.HTTPConnection(host, port))
    try:
        client.request(method, path)
        return client.getresponse().status
    except ConnectionRefusedError:
        return 0
result([status(*each) for each in json.loads(sys.argv[1])])"""


def matches(glob, text):
    return re.fullmatch(re.escape(glob).replace(r"\*\*", ".*").replace(r"\*", "[^/]*"), text)


def example(glob):
    return glob.replace("**", "x/y").replace("*", "z")


def expected(document, programs, host, port, method, path):
    endpoints = [endpoint for rule in document["network_policies"].values() for endpoint in rule["endpoints"]
                 if any(matches(binary["path"], each) for binary in rule.get("binaries", []) for each in programs)
                 and matches(endpoint["host"], host) and endpoint["port"] == port]
    unknown = [each for each in endpoints
               if each.get("protocol", "rest") != "rest" and each.get("enforcement") == "enforce"]
    if not endpoints or any("path" not in each for each in unknown) or any(
            host in each["endpoints"]["include"] for each in document.get("network_middlewares", {}).values()):
        return 0
    if any(matches(each["path"], path) for each in unknown):
        return 403
    return 200 if any(
        each.get("enforcement") != "enforce" or method in ACCESS.get(each.get("access"), []) or any(
            rule["allow"]["method"] in (method, "GET" if method == "HEAD" else "")
            and matches(rule["allow"]["path"], path)
            for rule in each.get("rules", [])) for each in endpoints if each not in unknown) else 403


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_each_endpoint_is_enforced_or_closed(user, internet, file):
    document = {key: value for key, value in yaml.safe_load(file.read_text()).items() if key.startswith("network_")}
    rules = document.setdefault("network_policies", {}).values()
    binaries = [binary for rule in rules for binary in rule.get("binaries", [])]
    for binary in binaries:  # each is moved to where a shell can be put in its place
        binary["path"] = f"{user.work}/{binary['path'].lstrip('/')}"
    endpoints = [endpoint for rule in rules for endpoint in rule["endpoints"]]
    internet.certify(*{example(each["host"]) for each in endpoints})
    internet.zone.update({each["host"]: [PRIVATE] for each in endpoints if "allowed_ips" in each})
    requests = sorted({(example(each["host"]), each["port"], method, example(path)) for each in endpoints
                       for method in METHODS for path in ["/other", each.get("path", "/other"),
                                                          *(rule["allow"]["path"] for rule in each.get("rules", []))]})
    requests.append(("unlisted.example.test", 443, "GET", "/"))
    for program in sorted({example(binary["path"]) for binary in binaries} | {f"{user.work}/unlisted"}):
        Path(program).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("/bin/sh", program)
        internet.requests.clear()
        statuses = json.loads(user.output(document, program, "-c", '"$@"; exit', "-", "python3", "-Sc", CLIENT,
                                          json.dumps(requests)))
        wanted = {request: expected(document, [program], *request) for request in requests}
        assert dict(zip(requests, statuses)) == wanted, program
        assert [(method, host.partition(":")[0], path) for method, host, path in internet.seen()] == [
            (method, host, path) for (host, _, method, path), status in wanted.items() if status == 200]
    assert user.bulkhead("check", shutil.copy(file, user.work)).returncode == 0
    print(f"{len(endpoints)} endpoints, {len(requests)} requests by each of {len(binaries) + 1} programs")
