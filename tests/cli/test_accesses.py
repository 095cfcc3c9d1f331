"""`accesses` on a node and over the fleet, and `record` in the config folder. tests/kernel has the recording itself."""

import csv
import io
import json
import os

import pytest

from fleet_fixtures import ODD_PATH
from postgres import AccessStore

DAY = 86400
LONG = "/data/" + "/".join(["n" * 200] * 5)
ROWS = [{"path": "/data/cohort/a", "age": 40 * DAY, "uid": 1, "login_uid": 1},
        {"path": "/data/cohort/a", "age": 20 * DAY, "uid": 0, "login_uid": 2, "project": None},
        {"path": "/data/cohort/sub/b", "age": 10 * DAY, "job": "77", "access": "write", "project": "q"},
        {"path": "/data/cohort0", "age": 9 * DAY, "pod": "web", "owner_project": "q"},
        {"path": "/data/cohort.old/a", "age": 8 * DAY},
        {"path": "/tmp/c", "new_path": "/data/cohort/c", "operation": "rename", "access": "write", "age": 7 * DAY},
        {"path": "/data", "new_path": "/moved", "operation": "rename", "access": "write", "age": 6 * DAY},
        {"path": "/data", "age": 5 * DAY},
        {"path": f"{LONG}/x", "age": 4 * DAY}, {"path": f"{LONG}/y", "age": 3 * DAY}, {"path": ODD_PATH}]
QUESTIONS = {"": range(11), "--path /data/cohort/": [0, 1, 2, 5, 6], "--path /data/cohort/a --since 30d": [1, 6],
             "--path /data/cohort --access read --until 30d": [0], "--uid 2": [1], "--user root": [1], "--job 77": [2],
             "--pod web": [3], "--project q": [2], "--owner-project q": [3], f"--path {LONG}/x --access read": [8],
             "--path /": range(11), "--job 7": []}


@pytest.fixture
def node(fleet):
    return AccessStore(fleet.store("n1", []).directory, "n1")


def ask(fleet, node, *flags):
    return fleet.run("accesses", "--state-dir", node.directory, *flags)


def test_a_node_and_the_fleet_give_the_same_answers(fleet, node):
    assert fleet.forward(node.add(ROWS)).stderr == ""
    everything = ask(fleet, node, "--json").stdout.splitlines()
    for flags, expected in QUESTIONS.items():
        for source in ("--state-dir", node.directory), ("--fleet", fleet.address):
            answer = fleet.output("accesses", "--json", *source, *flags.split())
            assert answer.splitlines() == [everything[index] for index in expected], flags
    for flags in [], ["--csv"], ["--by", "user,day"]:
        assert fleet.output("accesses", "--fleet", fleet.address, *flags) == ask(fleet, node, *flags).stdout
    assert [json.loads(line) for line in ask(fleet, node, "--json", "--by", "access").stdout.splitlines()] == [
        {"access": "read", "count": 8}, {"access": "write", "count": 3}]
    assert "\x1b" not in ask(fleet, node).stdout
    assert ask(fleet, node, "--by", "colour").returncode == ask(fleet, node, "--json", "--csv").returncode == 2


def test_a_record_stands_for_the_rest_of_its_day(fleet, node):
    node.add([{"time": 1_900_000_000 * 10**6}])  # 2030-03-17T17:46:40Z
    assert [ask(fleet, node, "--json", "--since", since).stdout.count("\n")
            for since in ("2030-03-17T23:59Z", "2030-03-18T00:00Z")] == [1, 0]


def test_a_path_is_found_through_a_symlink(fleet, node, top):
    os.symlink(top / "real", top / "link")
    assert ask(fleet, node.add([{"path": f"{top}/real/file"}]), "--json", "--path",
               top / "link").stdout.count("\n") == 1


def test_each_record_arrives_once_and_a_gap_is_told(fleet, node):
    node.add([{}] * 4500 + [{"operation": "lost", "path": None, "count": 9, "age": 5 * DAY}])
    node.run("DELETE FROM accesses WHERE id IN (7, 8)")
    assert "9 accesses have no record" in ask(fleet, node, "--job", "1").stderr
    assert "incomplete" not in ask(fleet, node, "--since", "1d").stderr
    assert "2 rows are lost" in fleet.forward(node).stderr
    fleet.sql("DELETE FROM bulkhead.nodes")
    assert fleet.forward(node.add([{}])).stderr == ""
    answer = fleet.run("accesses", "--json", "--by", "node", "--fleet", fleet.address)
    assert json.loads(answer.stdout)["count"] == 4499 and "11 accesses have no record" in answer.stderr


def test_records_have_their_own_retention_and_their_own_grant(fleet, roles):
    store = fleet.store("gpu17", [{"age": 200 * DAY}])
    AccessStore(store.directory, "gpu17").add([{"age": 200 * DAY, "node": "first"}, {}])
    assert "1 rows are lost" in fleet.forward(store, roles("gpu17")).stderr
    assert fleet.output("accesses", "--json", "--by", "node", "--fleet",
                        roles("auditor")) == '{"node":"gpu17","count":2}\n'
    assert "lacks a right" in fleet.run("accesses", "--fleet", roles("gpu17")).stderr
    fleet.sql("UPDATE bulkhead.settings SET access_retention = '100 days'")
    assert fleet.forward(store, roles("gpu17")).stderr == "" and fleet.sql("SELECT id FROM bulkhead.accesses") == "2"


def test_a_spreadsheet_takes_each_name_for_text(fleet, node):
    names = {"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", "007": "'007", "1e5": "'1e5", "1-2": "'1-2",
             "MARCH1": "'MARCH1", "true": "'true", "a,b": "a,b", "été": "'été",
             "\t=x": r'"\t=x"', "a\nb": r'"a\nb"', "12": "12"}
    text = ask(fleet, node.add([{"comm": name} for name in names]), "--csv").stdout
    assert text.startswith("\ufeff")
    assert [row["comm"] for row in csv.DictReader(io.StringIO(text[1:]))] == list(names.values())
    assert ask(fleet, node, "--csv", "--job", "1").stdout == text.splitlines(True)[0]


@pytest.fixture
def config(top, volume, sh):
    sh(f"""echo '{{name: P, roots: [{volume}/sessions/p1, {volume}/sessions/new], members: {{users: ['$(id -u)']}},
                  record: [{volume}/sessions/p1/sub/]}}' > config/projects/P.yaml""")
    return top / "config"


def recorded(bulkhead, config, project):
    return json.loads(bulkhead("project", "show", project, "--json", "--config", config).stdout)["record"]


def test_a_recorded_path_goes_with_its_root(bulkhead, config, volume):
    root = volume / "sessions/p1"
    moved = bulkhead("project", "move-root", root, "--to", "Q", "--config", config)
    assert moved.returncode == 0 and "recorded" not in moved.stderr
    assert [recorded(bulkhead, config, name) for name in "PQ"] == [[], [f"{root}/sub"]]
    assert "no longer recorded" in bulkhead("project", "remove-root", "Q", root, "--config", config).stderr


@pytest.mark.parametrize("path, cause", [("shared", "lies in no root"), ("sessions/p1/**/*.vcf", "no patterns")])
def test_a_project_records_only_its_own_directories(bulkhead, config, volume, path, cause):
    (config / "projects/P.yaml").write_text(f"name: P\nroots: [{volume}/sessions/p1]\nrecord: ['{volume}/{path}']")
    result = bulkhead("check", config)
    assert result.returncode == 2 and "P.yaml:3" in result.stderr and cause in result.stderr


def test_an_empty_answer_says_if_the_path_is_not_recorded(bulkhead, config, volume, top):
    def notes(*flags):
        return bulkhead("accesses", "--config", config, "--state-dir", top, *flags).stderr

    assert "under `record`" in notes("--path", volume / "shared")
    assert notes("--path", volume / "sessions/p1/sub/file") == "bulkhead: no accesses\n"
    assert "there is no project" in notes("--owner-project", "typo")


def test_a_gateway_without_an_agent_serves_nothing_that_is_recorded(config, gateway):
    assert gateway.get("/files/read?path=/sessions/p1/file").body == b"ours\n"
    for target in "/files/read", "/v1/authorize":
        answer = gateway.get(f"{target}?path=/sessions/p1/sub/file")
        assert (answer.status, answer.json()["error"]) == (503, "not_recorded")
