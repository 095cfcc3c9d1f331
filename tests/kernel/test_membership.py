"""How a cgroup comes to belong to a project; guard, exempt, partitioned and audit mode."""

import os

import pytest

from harness import (CGROUPS, NEW_MOUNTS, attempt, bulkhead, checked, child, libc, new_cgroup, outcome, read, succeeds,
                     write)
from site_layout import P1, PARTITIONED, SECRET, TOOLS, UNDECLARED


def made(path):
    os.makedirs(f"{CGROUPS}{path}", exist_ok=True)
    return path


def sees(cgroup):
    return child(lambda: [outcome(read, path) for path in (P1 / "file", SECRET, UNDECLARED / "file")], cgroup)


@pytest.mark.parametrize("path, expected", [
    ("/exact.service", ["ok", "ENOENT", "EACCES"]),
    ("/jobs/p-17.scope/step/task", ["ok", "ENOENT", "EACCES"]),
    ("/exact.service2", ["ok"] * 3),
    ("/jobs/p-x.scope", ["ok"] * 3),
    ("/jobs/p-1/x.scope", ["ok"] * 3),
    ("/both/pq", ["ENOENT", "ENOENT", "EACCES"]),
    ("/pods/new", ["ENOENT", "ENOENT", "ok"]),
    ("/pods/backup-1/container", ["ok"] * 3),
])
def test_a_cgroup_is_matched_as_it_is_made(agent, path, expected):
    agent.process.send_signal(19)  # the kernel does this alone
    try:
        assert sees(made(path)) == expected
    finally:
        agent.process.send_signal(18)
    assert len(agent.denials()) == 3 - expected.count("ok")


def test_a_binding_beneath_a_guard_gives_the_project(agent):
    assert sees(new_cgroup(made("/pods"), "P")) == ["ok", "ENOENT", "EACCES"]
    agent.denials()


def test_a_runtime_can_set_up_beneath_a_guard_but_its_workload_cannot_leave(agent):
    pod = made("/pods/starting")

    def set_up():
        checked(libc.unshare(NEW_MOUNTS))
        checked(libc.mount(b"tmpfs", b"/mnt", b"tmpfs", 0, None))
        os.mkdir(f"{CGROUPS}{pod}/container")

    assert attempt(pod, set_up, user=None) == "ok"
    leave = (write, f"{CGROUPS}/cgroup.procs", "0")
    assert (attempt(pod, *leave, user=0), attempt(new_cgroup(), *leave, user=0)) == ("EACCES", "ok")


def test_a_partitioned_directory_hides_every_child_but_ones_own(agent):
    wide, p = new_cgroup(project="wide"), new_cgroup(project="P")
    paths = [PARTITIONED / name / "file" for name in ("p", "q", "new")]
    assert [attempt(p, read, path) for path in paths] == ["ok", "ENOENT", "ENOENT"]
    assert [attempt(wide, read, path) for path in paths] == ["ENOENT"] * 3
    assert attempt(wide, os.mkdir, PARTITIONED / "mine") == "ENOENT"
    assert attempt(None, os.mkdir, PARTITIONED / "mine") == "ok"
    assert [denial["owner_project"] for denial in agent.denials()] == ["Q", None, "P", "Q", None, None]


def test_bind_refuses_what_would_contradict(agent, p):
    for arguments, cause in [(["Q", new_cgroup(p)], "belongs to project P"), (["P", "/"], "agent itself"),
                             (["nobody", p], "no project nobody"), (["P", "/missing"], "No such file")]:
        result = bulkhead("bind", "--project", *arguments)
        assert result.returncode == 1 and cause in result.stderr


def test_audit_mode_records_what_it_lets_through(agent):
    before = agent.total("cross_project_access_denied_total")
    assert succeeds(bulkhead("run", "--project", "trial", "--", "cat", SECRET, TOOLS / "file")) == "secretdata"
    opens = [(each["reason"], each["enforced"]) for each in agent.denials() if each["operation"] == "open"]
    assert opens == [("cross_project", False), ("undeclared", False)]
    assert agent.total("cross_project_access_denied_total") == before
