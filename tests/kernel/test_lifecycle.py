"""Enforcement outlives the agent, and only `detach` ends it."""

import os
import subprocess

from harness import BULKHEAD, CGROUPS, USER, attempt, bulkhead, child, outcome, read, sh, succeeds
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


def test_a_full_ring_loses_no_count(agent, p):
    before, tries = agent.total(CROSS), 9000
    agent.kill()
    assert child(lambda: {outcome(os.stat, SECRET) for _ in range(tries)}, p) == {"ENOENT"}
    agent.start()
    assert agent.total(CROSS) == before + tries
    lost = agent.metrics()["bulkhead_lost_total", "ring_buffer"]
    assert 0 < lost == tries - sum(each["count"] for each in agent.denials())


def test_a_second_agent_is_refused(agent):
    result = bulkhead("agent", "--config", agent.config)
    assert result.returncode == 1 and "another agent" in result.stderr
    succeeds(bulkhead("status"))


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


def test_detach_ends_enforcement(node, p):
    assert attempt(p, read, SECRET) == "ENOENT"
    node.agent.denials()
    node.clear()
    assert attempt(p, read, SECRET) == "ok"
