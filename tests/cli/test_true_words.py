"""No command passes, or confines less, for what it did not find or did not count."""

import json

import pytest


@pytest.fixture
def project(bulkhead, top, volume):
    return lambda *words, **options: bulkhead("project", *words, "--config", top / "config", **options)


def put(top, name, **fields):
    (top / f"config/projects/{name}.yaml").write_text(json.dumps({"name": name, **fields}, default=str))


@pytest.mark.parametrize("words, status", [
    (["check", "FOLDER"], 2), (["verify", "--config", "FOLDER"], 2), (["project", "list", "--config", "FOLDER"], 2),
    (["why", "--config", "FOLDER", "--policy", "p.yaml", "read", "/usr"], 2),
    (["run", "--config", "FOLDER", "--", "touch", "ran"], 125)])
@pytest.mark.parametrize("folder", ["missing", "config/projects"])
def test_the_wrong_folder_is_an_error(bulkhead, top, volume, words, status, folder):
    (top / "p.yaml").write_text("version: 1")
    result = bulkhead(*(word.replace("FOLDER", folder) for word in words))
    assert result.returncode == status and folder in result.stderr and not (top / "ran").exists()


@pytest.mark.parametrize("fields, cause", [
    ({"match": {"cgroups": [f"/c{n}" for n in range(16385)]}}, "16385 cgroup patterns"),
    ({"view": [{"source": "/s", "target": f"/t{n}"} for n in range(1025)]}, "1025 views"),
    ({"roots": [f"/{n}" + f"/{'n' * 27}" * 100 for n in range(5300)]}, "path components"),
], ids=["patterns", "views", "components"])
def test_check_applies_the_agents_limits(bulkhead, top, volume, fields, cause):
    put(top, "large", **fields)
    result = bulkhead("check", "config")
    assert result.returncode == 2 and cause in result.stderr


def test_check_counts_the_rules_of_a_policy(bulkhead, top):
    (top / "p.yaml").write_text(json.dumps({"filesystem_policy": {"read_only": [f"/{n}" for n in range(4097)]}}))
    result = bulkhead("check", "p.yaml")
    assert result.returncode == 2 and "limit is 4096" in result.stderr


@pytest.mark.parametrize("fields, cause", [
    ({"object_prefixes": ["s3://bucket/p1/sub"]}, "overlaps s3://bucket/p1/ of P"),
    ({"object_prefixes": ["s3://bucket/p1/"]}, "neither may use"), ({"object_prefixes": ["s3://bucket"]}, "overlaps"),
    ({"filesystem_policy": {"read_write": ["/dev/stdout"]}}, "/dev/stdout is another file in each process"),
    ({"filesystem_policy": {"read_only": ["/proc/self/environ"]}}, "another file in each process"),
    ({"roots": ["/usr"]}, "of the preset system from all other"), ({"roots": ["/dev"]}, "of the preset system")])
def test_a_flaw_is_refused_when_new_and_named_when_old(project, bulkhead, top, fields, cause):
    result = project("apply", "-", input=json.dumps({"name": "R", **fields}))
    assert result.returncode == 2 and cause in result.stderr and not (top / "config/projects/R.yaml").exists()
    put(top, "R", **fields)
    checked = bulkhead("check", "config")
    assert checked.returncode == 0 and cause in checked.stderr
    assert project("add-root", "R", "/another").returncode == 0


def test_keys_that_two_projects_claim_are_neithers(bulkhead, start_gateway, top, volume):
    put(top, "R", object_prefixes=["s3://bucket/p1/sub"])
    gateway = start_gateway("--listen", "127.0.0.1:0")
    for name, key, is_allowed in ("P", "p1/own", True), ("P", "p1/sub/x", False), ("R", "p1/sub/x", False), (
            "P", "p1/", False):
        asked = bulkhead("authorize", "--config", "config", "--project", name, "--", f"s3://bucket/{key}")
        served = gateway.get(f"/v1/authorize?bucket=bucket&key={key}", name)
        assert (asked.returncode, served.status) == ((0, 204) if is_allowed else (1, 403))
    statements = json.loads(bulkhead("export", "iam", "--config", "config", "--project", "P").stdout)["Statement"]
    assert statements[-1] == {"Effect": "Deny", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::bucket/p1/sub/*"]}


def test_a_rule_that_spans_others_roots_is_named_until_they_are_partitioned(project, bulkhead, top, volume):
    put(top, "R", filesystem_policy={"read_only": [volume]})
    commands = [["check", "config"], ["run", "--config", "config", "--ro", volume, "--", "true"]]
    assert [bulkhead(*words).stderr for words in commands] == ["", ""]
    (top / "config/agent.yaml").unlink()
    for words in commands:
        result = bulkhead(*words)
        assert result.returncode == 0
        assert f"roots in {volume}/sessions" in result.stderr and "partitioned" in result.stderr
    said = project("delete", "Q", "--release").stderr
    assert "sessions/q1 is no root any more, so these projects can now read it: R\n" in said


def test_a_file_that_is_being_written_is_not_edited(project, top):
    with open(top / "config/projects/Q.yaml", "w") as file:
        file.write("name: Q\n")
        file.flush()
        result = project("add-root", "Q", "/more")
    assert result.returncode == 1 and "is being written" in result.stderr
    assert (top / "config/projects/Q.yaml").read_text() == "name: Q\n"


@pytest.mark.parametrize("claimed", ["P", "Q"])
def test_the_variable_of_a_project_hides_no_fewer_roots(binary, execute, volume, claimed):
    read = ["cat", volume / "sessions/q1/file"]
    around = ["setpriv", "--no-new-privs", "env", f"BULKHEAD_PROJECT={claimed}"]
    assert execute(*around, *read).stdout == "SECRET\n"
    result = execute(*around, binary, "run", "--config", "config", "--ro", volume, "--", *read)
    assert result.stdout == "" and "No such file" in result.stderr


def test_a_policy_as_large_as_the_first_release_took_loads(bulkhead, top):
    (top / "large.yaml").write_text("version: 1\n" + f"#{'x' * 1023}\n" * 3000)
    assert bulkhead("run", "--policy", "large.yaml", "--", "true").returncode == 0
