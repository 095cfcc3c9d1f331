"""Enforcement outlives the agent, and only `detach` ends it."""

import os
import subprocess

import pytest

import bpf
from harness import (BULKHEAD, CGROUPS, PINS, USER, attempt, bulkhead, child, eventually, new_cgroup, outcome, read, sh,
                     succeeds)
from site_layout import P1, P2, SECRET

CROSS = "cross_project_access_denied_total"


def test_a_restart_adopts_what_runs_and_what_was_denied_meanwhile(agent, p):
    script = f"echo; read line; cat {P1}/file {P2}/file"
    with subprocess.Popen([BULKHEAD, "run", "--layers", "bpf", "--project", "P", "--session", "s1", "--ro", P1, "--",
                           "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, user=USER) as sandbox:
        sandbox.stdout.readline()
        before = agent.total(CROSS)
        agent.kill()
        assert bulkhead("status").returncode == 1
        assert attempt(p, read, SECRET) == "ENOENT"
        assert attempt(p, read, P1 / "file") == "ok"
        agent.start()
        assert agent.total(CROSS) == before + 1
        assert agent.summary() == [("cross_project", "open", str(SECRET))]
        assert sandbox.communicate(b"\n")[0] == b"data"
    assert [(each["path"], each["session"]) for each in agent.denials()] == [(f"{P2}/file", "s1")]


@pytest.mark.slow
def test_a_flood_loses_no_count_and_leaves_room_for_others(agent, p, q):
    before, lost, tries = agent.total(CROSS), agent.metrics()["bulkhead_lost_total", "ring_share"], 5000
    agent.kill()
    assert child(lambda: {outcome(os.stat, SECRET) for _ in range(tries)}, p) == {"ENOENT"}
    assert attempt(q, read, P1 / "file") == "ENOENT"
    agent.start()
    assert agent.total(CROSS) == before + tries + 1
    *flood, other = agent.denials()
    assert 0 < agent.metrics()["bulkhead_lost_total", "ring_share"] - lost == tries - len(flood)
    assert other["project"] == "Q"


def test_a_full_map_refuses_a_binding_and_says_so(agent):
    cgroup = new_cgroup()
    with bpf.filled(f"{PINS}/bindings"):
        metrics = agent.metrics()
        assert metrics["bulkhead_map_entries", "bindings"] == metrics["bulkhead_map_capacity", "bindings"]
        for words in ["bind", "--project", "P", cgroup], ["run", "--project", "P", "--", "true"]:
            result = bulkhead(*words)
            assert result.returncode in (1, 125) and "16384 bindings already" in result.stderr
    succeeds(bulkhead("bind", "--project", "P", cgroup))


def test_ended_cgroups_are_cleaned_up(agent):
    before = {name: agent.metrics()["bulkhead_map_entries", name] for name in ("bindings", "notes", "edges")}
    os.rmdir(f"{CGROUPS}{new_cgroup(project='P')}")
    cgroup = succeeds(bulkhead("run", "--ro", P2, "--project", "P", "--", "cat", "/proc/self/cgroup")).split("0::")[1]
    eventually(lambda: not os.path.exists(f"{CGROUPS}{cgroup.strip()}"))
    eventually(lambda: all(agent.metrics()["bulkhead_map_entries", name] <= before[name] for name in before))


def test_a_second_agent_is_refused(agent):
    result = bulkhead("agent", "--config", agent.config)
    assert result.returncode == 1 and "another agent" in result.stderr
    succeeds(bulkhead("status"))


@pytest.mark.slow
def test_finds_cgroup_v2_on_a_hybrid_host(agent, p):
    agent.kill()
    agent.start(["unshare", "-m", "sh", "-ec", f"""
        cd {CGROUPS}/..; umount -l cgroup; mount -t tmpfs none cgroup; mkdir cgroup/legacy cgroup/unified
        mount -t cgroup -o none,name=legacy none cgroup/legacy; mount -t cgroup2 none cgroup/unified
        exec "$@" """, "sh"])
    sh(f"mkdir {CGROUPS}/hybrid")
    succeeds(bulkhead("bind", "--project", "P", "/hybrid"))
    assert attempt("/hybrid", read, SECRET) == "ENOENT"
    assert agent.summary() == [("cross_project", "open", str(SECRET))]


def test_detach_ends_enforcement_and_a_start_that_attaches_in_part_fails(node, agent, p):
    assert attempt(p, read, SECRET) == "ENOENT"
    agent.denials()
    node.clear()
    assert attempt(p, read, SECRET) == "ok"
    with bpf.crowded(b"path_notify"):
        result = bulkhead("agent", "--config", agent.config)
    assert result.returncode == 1 and "cannot attach to lsm/path_notify" in result.stderr
    assert bulkhead("status").returncode == 1
    assert not [name for name in os.listdir(PINS) if name.startswith("links")]
