"""What an operator learns from the store, `why` and the metrics."""

import json
import os
import re
import subprocess

import pytest

from harness import (BULKHEAD, REPOSITORY, USER, attempt, bulkhead, child, eventually, get, new_cgroup, outcome, read,
                     sh, stored, succeeds, write)
from site_layout import P1, P2, Q1, SCRATCH, SECRET, TOOLS, UNDECLARED


def test_repeats_fold_and_why_explains_them(agent, p):
    write(TOOLS / "folded")
    sh(f"chown {USER} {TOOLS}/folded")
    assert [attempt(p, open, TOOLS / "folded", "a") for _ in range(3)] == ["EACCES"] * 3
    [row] = stored("--project", "P", "--since", "1h", "--path", TOOLS / "folded")
    assert (row["count"], row["reason"], row["access"], row["uid"]) == (3, "read_only", "write", USER)
    assert {each["id"] for each in agent.denials()} == {row["id"]}
    answer = bulkhead("why", "--denial", row["id"])
    assert answer.returncode == 1 and "P.yaml:1" in answer.stdout
    assert f"bulkhead project allow P {TOOLS}/folded --rw" in answer.stdout
    assert bulkhead("denials", "--project", "P", "--fail-if-any").returncode == 1
    assert bulkhead("denials", "--until", "2000-01-01", "--fail-if-any").returncode == 0


def test_any_name_is_inert_in_the_table_and_valid_in_json(agent, p):
    assert attempt(p, os.stat, bytes(Q1) + b"/odd/a\nb\x1b[31m\xff") == "ENOENT"
    table = succeeds(bulkhead("denials", "--path", Q1 / "odd"))
    assert table.count("\n") == 2 and r'odd/a\nb\x1b[31m\xff"' in table
    assert [row["path"] for row in stored("--path", Q1 / "odd")] == [f"{Q1}/odd/a\nb\x1b[31m\ufffd"]
    agent.denials()


def test_follow_shows_each_new_denial(agent, p):
    with subprocess.Popen([BULKHEAD, "denials", "--follow", "--json", "--path", Q1 / "followed"],
                          stdout=subprocess.PIPE) as follower:
        for name in "ab":
            attempt(p, os.stat, Q1 / "followed" / name)
            assert json.loads(follower.stdout.readline())["path"] == f"{Q1}/followed/{name}"
        follower.kill()
    agent.denials()


def test_a_workload_and_a_user_read_only_their_own_denials(agent, p):
    attempt(p, read, UNDECLARED / "file", user=0)
    script = f"cat {SECRET}; {BULKHEAD} denials --json"
    rows = succeeds(bulkhead("run", "--project", "P", "--", "sh", "-c", script, user=USER)).splitlines()
    assert [(row["path"], row["owner_project"]) for row in map(json.loads, rows)] == [(str(SECRET), None)]
    assert {row["uid"] for row in stored(user=USER)} == {USER} and stored(user=3000) == []
    assert attempt(new_cgroup(project="wide"), open, agent.state / "denials.db", user=0) == "EACCES"
    assert attempt(None, open, agent.state / "denials.db", user=0) == "ok"
    agent.denials()


def test_why_answers_for_a_running_process_as_the_kernel_does(agent):
    with subprocess.Popen([BULKHEAD, "run", "--project", "P", "--rw", P1, "--ro", SCRATCH, "--", "sh", "-c",
                           "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sandbox:
        sandbox.stdout.readline()
        cgroup = read(f"/proc/{sandbox.pid}/cgroup").split("0::")[1].strip()
        for path, reason in [(P1 / "file", None), (P2 / "file", "undeclared"), (SCRATCH / "new", "read_only"),
                             (SECRET, "cross_project")]:
            result = bulkhead("why", "--json", "--pid", sandbox.pid, "write", path)
            assert (json.loads(result.stdout)["reason"], result.returncode) == (reason, int(bool(reason)))
            attempt(cgroup, open, path, "a")
            assert [each["reason"] for each in agent.denials()] == [reason] * bool(reason)


def test_the_manual_lists_exactly_the_metrics(agent, p):
    attempt(p, read, UNDECLARED / "file")
    attempt(new_cgroup(project="trial"), read, UNDECLARED / "file")
    listed = re.findall(r"^\| `((?:bulkhead|cross_project)_\w+)", read(REPOSITORY / "docs/monitoring.md"), re.M)
    assert sorted(listed) == sorted(re.findall(r"^# TYPE (\w+)", get("/metrics")[1], re.M))


@pytest.mark.slow
def test_neither_a_damaged_store_nor_a_full_disk_stops_enforcement(agent, p, mounts):
    agent.kill()
    mounts("-t tmpfs -o size=1m state", agent.state)
    write(agent.state / "denials.db", "not a database" * 1000)
    agent.start()
    assert attempt(p, read, Q1 / "after-damage") == "ENOENT"
    assert [row["path"] for row in stored()] == [f"{Q1}/after-damage"]
    assert [read(path)[:14] for path in agent.state.glob("denials.db.damaged-*[0-9]")] == ["not a database"]

    assert outcome(write, agent.state / "filler", "x" * 2**20) == "ENOSPC"
    assert child(lambda: {outcome(read, Q1 / f"full-{n}") for n in range(20)}, p) == {"ENOENT"}
    eventually(lambda: agent.metrics()["bulkhead_lost_total", "store"] == 20)
    assert "denials are not stored" in succeeds(bulkhead("status")) and agent.metrics()["bulkhead_store_up", ] == 0

    os.unlink(agent.state / "filler")
    assert attempt(p, read, Q1 / "after-full") == "ENOENT"
    assert stored()[-1]["path"] == f"{Q1}/after-full" and len(agent.denials()) == 22
