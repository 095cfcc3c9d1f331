"""Guarded logins, through the PAM module. tests/sites has the real sshd, cron and systemd."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import wire
from harness import (BUILD, BULKHEAD, CGROUPS, USER, WORK, attempt, become, bulkhead, new_cgroup, read, sh, succeeds,
                     write)

TOP = WORK / "logins"
PROJECTS = {"P": {"roots": [TOP / "p"], "members": {"users": [USER]}}, "Q": {"roots": [TOP / "q"]}}


@pytest.fixture
def agent(node):
    sh(f"mkdir -p {TOP}/p {TOP}/q; cd {TOP}; echo p > p/file; echo q > q/file; chown -R {USER} .")
    sh("rm -f /etc/pam.d/sshd /etc/pam.d/cron /etc/pam.d/crond /etc/pam.d/atd")  # this machine's, which lack the module
    agent = node.use(PROJECTS, {"logins": "guarded"})
    sh(f"install -D -t /usr/local/lib {BUILD}/pam_bulkhead.so")  # the arm64 guest has no such directory
    Path("/etc/pam.d/runuser").write_text(f"""auth sufficient pam_rootok.so
        session required /usr/local/lib/pam_bulkhead.so state_dir={agent.state} wait=1s\n""")
    yield agent
    agent.denials()


def session(script, user="tester", service=None):
    return subprocess.run(["runuser", "-u", user, "--", "sh", "-c", script], capture_output=True, text=True, cwd="/",
                          preexec_fn=lambda: become(service, None))


def login_cgroup(user=USER):
    path = f"/user.slice/user-{user}.slice"
    os.makedirs(f"{CGROUPS}{path}", exist_ok=True)
    return new_cgroup(path)


READ = f"cat {TOP}/p/file {TOP}/q/file 2>/dev/null; true"


def test_a_session_sees_no_root_until_it_enters_a_project(agent):
    service = new_cgroup()
    assert succeeds(session(f"{READ}; grep ^0 /proc/self/cgroup", service=service)) == (
        f"0::{service}/bulkhead-login-{USER}\n")
    assert succeeds(session(READ, "root")) == "p\nq\n"
    assert succeeds(session(f"{BULKHEAD} run --project P -- sh -c '{READ}'")) == "p\n"
    assert succeeds(session(f"{BULKHEAD} run --project P --no-network --ro {TOP}/p -- sh -c '{READ}'")) == "p\n"
    assert succeeds(session(f"{BULKHEAD} run --ro {TOP} -- sh -c '{READ}'; {BULKHEAD} status > /dev/null")) == ""
    assert "not among the members" in session(f"{BULKHEAD} run --project Q -- true").stderr
    assert "change project" in session(f"{BULKHEAD} run --project P -- {BULKHEAD} run --project Q -- true").stderr
    assert "only root" in session(f"{BULKHEAD} detach").stderr


def test_a_user_keeps_their_cgroups_and_listeners_and_sudo_keeps_all(agent, p):
    login = login_cgroup()
    sh(f"chown -R {USER} {CGROUPS}{login}")
    assert attempt(login, lambda: (os.mkdir(f"{CGROUPS}{login}/unit"), become(f"{login}/unit", None),
                                   read(TOP / "p/file"))) == "ENOENT"
    assert attempt(login, write, f"{CGROUPS}/cgroup.procs", "0") == "EACCES"
    with wire.listener(p) as server:
        assert [wire.reach(login, server),
                wire.reach(login_cgroup(USER + 1), server, user=USER + 1)] == ["ok", "ECONNREFUSED"]
    assert attempt(login, read, TOP / "q/file", user=None) == attempt(login_cgroup(0), read, TOP / "q/file") == "ok"
    succeeds(bulkhead("reload", preexec_fn=lambda: become(login, None)))

    def as_setuid_program():
        os.setresuid(USER, 0, 0)
        read(TOP / "q/file")

    assert attempt(login, as_setuid_program, user=None) == "ENOENT"


def test_only_root_logs_in_before_anything_enforces(agent):
    [mark] = os.listxattr(CGROUPS)
    value = os.getxattr(CGROUPS, mark)
    os.removexattr(CGROUPS, mark)
    try:
        refused = session("echo ran")
        assert refused.stdout == "" and "cannot open session" in refused.stderr
        assert succeeds(session("echo ran", "root")) == "ran\n"
    finally:
        os.setxattr(CGROUPS, mark, value)


def test_health_is_bad_while_sshd_lacks_the_module(agent):
    stack = Path("/etc/pam.d/sshd")
    try:
        for text, is_healthy in ("# session required pam_bulkhead.so\n", False), ("@include runuser\n", True):
            stack.write_text(text)
            succeeds(bulkhead("reload"))
            assert json.loads(bulkhead("status", "--json").stdout)["enforcing"] == is_healthy
    finally:
        stack.unlink()


def test_the_module_leaves_logins_alone_unless_asked(node, agent):
    node.use(PROJECTS)
    assert succeeds(session(f"{READ}; grep ^0 /proc/self/cgroup")) == "p\nq\n0::/\n"
    assert attempt(login_cgroup(), read, TOP / "q/file") == "ok"
