"""`forward` and the fleet's queries, with a real PostgreSQL. tests/kernel/site_fleet.py has real agents."""

import json
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from conftest import BUILD
from fleet_fixtures import MANUAL, ODD_PATH, QUERIES, eventually
from postgres import AccessStore


def varied(count):
    return [{"age": (count - number) * 3600 - 1800, "project": "pq"[number % 2], "job": str(number % 3),
             "uid": number % 4, "reason": ("undeclared", "cross_project", "denied")[number % 3],
             "count": 1 + number % 5, "pod": f"pod{number % 2}", "session": f"s{number % 7}",
             "path": f"/data/{('a', 'a/b', 'a0', 'a.')[number % 4]}"}
            for number in range(count)]


def test_the_fleet_and_the_logs_give_the_same_answers(fleet, top):
    logs = [top / f"{node}.log" for node in ("n1", "n2")]
    for log, count in zip(logs, (60, 41)):
        log.write_text(fleet.output("denials", "--json", "--state-dir", fleet.fill(log.stem, varied(count)).directory))
    sizes = set()
    for flags in ("", "--project q", "--job 2", "--uid 0", "--reason denied", "--pod pod1", "--session s3", "--node n2",
                  "--path /data/a/", "--since 30h", "--until 1d", "--since 2d --project p --by node,reason",
                  "--by path", "--namespace none"):
        answer = fleet.output("denials", "--json", *flags.split(), "--fleet", fleet.address)
        assert answer == fleet.output("denials", "--json", *flags.split(), "--from", *logs), flags
        sizes.add(answer.count("\n"))
    assert {0, 41, 101} < sizes
    for job, code in ("2", 1), ("9", 0):
        assert fleet.run("denials", "--fail-if-any", "--job", job, BULKHEAD_FLEET=fleet.address).returncode == code
    assert "no node n3 has forwarded" in fleet.run("denials", "--node", "n3", BULKHEAD_FLEET=fleet.address).stderr


def test_a_path_keeps_its_bytes_and_stays_text(fleet):
    fleet.fill("n1", [{"path": ODD_PATH, "job": "1234"}, {}])
    assert fleet.sql("SELECT encode(path, 'hex') FROM bulkhead.denials WHERE id = 1") == ODD_PATH.hex()
    assert [row["id"] for row in fleet.rows("--path", ODD_PATH.decode(errors="surrogateescape"))] == [1]
    assert "\x1b" not in fleet.output("denials", "--fleet", fleet.address)
    assert fleet.sql(QUERIES).startswith("n1|/data/\\377")


def test_a_relays_refusal_arrives_and_is_explained(fleet):
    fleet.fill("n1", [{"layer": "relay", "reason": "unlisted_host", "operation": "connect", "path": "a.test:22"}, {}])
    assert [row["path"] for row in fleet.rows("--reason", "unlisted_host")] == ["a.test:22"]
    assert "add --allow-host a.test:22" in fleet.run("why", "--denial", "n1:1", "--fleet", fleet.address).stdout


def test_a_row_arrives_once_and_its_count_follows(fleet):
    store = fleet.fill("n1", [{}] * 4500)
    store.run("UPDATE denials SET count = 5 WHERE id % 2 = 0")
    store.add([{}])
    for _ in range(2):
        assert fleet.forward(store).returncode == 0
        assert fleet.sql("SELECT count(*), sum(count) FROM bulkhead.denials") == f"4501|{2251 + 5 * 2250}"


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_store_that_is_begun_anew_is_sent_whole(fleet, count):
    shutil.rmtree(fleet.fill("n1", [{"path": "/old"}] * 3).directory)
    assert "begun anew" in fleet.forward(fleet.store("n1", [{"path": "/new"}] * count)).stderr
    assert [row["path"] for row in fleet.rows()] == ["/old"] * 3 + ["/new"] * count


def test_rows_that_retention_took_first_are_counted(fleet):
    store = fleet.fill("n1", [{"age": 100 * 3600}])
    store.add([{}] * 5 + [{"age": 100 * 86400}, {}]).run("DELETE FROM denials WHERE id IN (2, 3, 5)")
    assert "4 rows are lost" in fleet.forward(store).stderr
    status = fleet.run("status", "--json", "--fleet", fleet.address)
    [node] = json.loads(status.stdout)["nodes"]
    assert (status.returncode, node["state"], node["lost"]) == (1, "agent_silent", 4)
    fleet.sql("UPDATE bulkhead.settings SET retention = '2 days'")
    assert fleet.forward(store).stderr == ""
    assert [row["id"] for row in fleet.rows()] == [4, 6, 8]
    fleet.sql("UPDATE bulkhead.nodes SET last_contact = now() - interval '1 hour'")
    assert re.search(r"^n1 +silent ", fleet.run("status", "--fleet", fleet.address).stdout, re.M)


def test_a_nodes_role_adds_its_own_rows_and_reads_none(fleet, roles):
    store = fleet.store("gpu17", [{"node": "first"}, {}])
    assert fleet.forward(store, roles("gpu17")).returncode == 0
    assert fleet.sql("SELECT node, count(*) FROM bulkhead.denials GROUP BY 1 ORDER BY 1") == "first|1\ngpu17|2"
    assert "may not write for the node other" in fleet.forward(fleet.store("other", [{}]), roles("gpu17")).stderr
    partition = fleet.sql("SELECT tableoid::regclass FROM bulkhead.denials LIMIT 1")
    for statement in ("TABLE bulkhead.denials", f"TABLE {partition}", "TABLE bulkhead.nodes",
                      "DELETE FROM bulkhead.denials", "UPDATE bulkhead.settings SET retention = '1s'"):
        assert "permission denied" in fleet.server.psql(statement, roles("gpu17")).stderr
    assert fleet.output("denials", "--json", "--fleet", roles("auditor")).count("\n") == 3


def test_each_failure_is_one_sentence_and_loses_nothing(fleet, roles):
    store = fleet.store("gpu17", [{}] * 3)

    def fails(address, code, words):
        result = fleet.forward(store, address)
        assert (result.returncode, result.stderr.count("\n")) == (code, 1), result.stderr
        assert words in result.stderr and "secret" not in result.stderr

    fails(f"host={fleet.top}/nowhere password=secret", 1, "cannot connect to the database")
    fails("host=x password='secret", 2, "the database's address is like neither")
    fails("postgresql://me:a/secret@/db", 2, "%2F")
    fails(roles("gpu17") + "-not", 1, "password authentication failed")
    fails(roles("auditor"), 1, "the database's role auditor lacks a right")
    version = "CREATE OR REPLACE FUNCTION bulkhead.version() RETURNS bigint LANGUAGE sql AS 'SELECT {}::bigint'"
    fleet.sql(version.format(3))
    fails(roles("gpu17"), 1, "the database has schema 3")
    assert fleet.run("denials", "--fail-if-any", "--fleet", fleet.address).returncode == 2
    fleet.sql(version.format(2))
    assert fleet.forward(store, roles("gpu17")).returncode == 0
    assert len(fleet.rows("--node", "gpu17")) == 3


def test_forward_and_follow_go_on_through_an_outage(fleet, roles):
    store = fleet.store("gpu17", [{"path": "/one"}])
    with fleet.running("forward", "--state-dir", store.directory, "--to", roles("gpu17"),
                       "--metrics-address", "127.0.0.1:0") as forwarder:
        url = f"http://{forwarder.stderr.readline().split()[-1]}/metrics"

        def metrics():
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", page.read().decode(), re.M)}

        assert set(metrics()) == set(re.findall(r"`(bulkhead_forward\w+)`", MANUAL))
        assert "secret" not in Path(f"/proc/{forwarder.pid}/cmdline").read_text()
        eventually(lambda: metrics()["bulkhead_forward_up"])
        fleet.server.kill()
        store.add([{"path": "/two", "age": 30}])
        eventually(lambda: metrics()["bulkhead_forward_backlog_rows"] == 1)
        assert metrics()["bulkhead_forward_lag_seconds"] >= 30 and not metrics()["bulkhead_forward_up"]
        fleet.server.start()
        with fleet.running("denials", "--json", "--follow", "--node", "gpu17", "--fleet", fleet.address) as follower:
            assert {json.loads(follower.stdout.readline())["path"] for _ in range(2)} == {"/one", "/two"}
            store.add([{"path": "/late", "age": 60}])
            assert json.loads(follower.stdout.readline())["path"] == "/late"
        eventually(lambda: metrics()["bulkhead_forward_lag_seconds"] == 0)


def test_why_and_learn_see_every_node(fleet, top, volume):
    for node in "n1", "n2":
        (volume / node).mkdir()
        (volume / node / "file").touch()
        fleet.fill(node, [{"project": "P", "path": f"{volume}/{node}/file"}])
    options = ["--config", top / "config", "--fleet", fleet.address]
    assert f"{volume}/n2/file" in fleet.run("why", "--denial", "n2:1", *options).stdout
    assert "n2" in fleet.run("why", "--denial", "n2:2", *options).stderr
    learned = fleet.output("learn", "--project", "P", *options)
    assert f"{volume}/n1" in learned and f"{volume}/n2" in learned


def test_what_the_last_release_stored_opens_whole_and_takes_more(fleet):
    stored = Path(__file__).resolve().parents[1] / "fixtures/ab90df4"
    fleet.sql((stored / "fleet.sql").read_text())
    printed = [json.loads(line) for line in (stored / "denials.jsonl").read_text().splitlines()]
    fleet.sql("""CREATE ROLE later LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA bulkhead TO later;
                 GRANT EXECUTE ON FUNCTION bulkhead.begin_contact, bulkhead.add, bulkhead.expire TO later""")
    later, as_later = fleet.store("later", [{}]), fleet.server.address(fleet.name, "later") + " password=secret"
    AccessStore(later.directory, "later").add([{}])
    for refused in fleet.run("denials", "--fleet", fleet.address), fleet.forward(later, as_later):
        assert "run `bulkhead forward --once` as its owner" in refused.stderr
    node = fleet.top / "node"
    node.mkdir()
    shutil.copy(stored / "denials.db", node)
    assert fleet.run("forward", "--once", "--state-dir", node, "--to", fleet.address).stderr == ""
    assert fleet.rows() == printed
    assert fleet.forward(later, as_later).stderr == ""
    assert fleet.rows("--node", printed[0]["node"]) == printed and len(fleet.rows("--node", "later")) == 1
    assert fleet.sql("SELECT node FROM bulkhead.accesses") == "later"


@pytest.mark.parametrize("name", ["KeepsItsRowsThroughAMigration", "IsUnchangedByAMigrationThatFails"])
def test_the_client_under_asan(fleet, name):
    result = subprocess.run([BUILD / "tests/unit_asan", f"--gtest_filter=Fleet.{name}"], capture_output=True, text=True,
                            env={"BULKHEAD_FLEET": fleet.address})
    assert result.returncode == 0 and "[  PASSED  ] 1 test" in result.stdout, result.stdout + result.stderr
