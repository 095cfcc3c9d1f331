"""No kind of subject gets another project's files, and a process that moves changes no other's verdict."""

import collections
import contextlib
import fcntl
import itertools
import json
import mmap
import os
import shutil
import signal
import struct
import subprocess
import time

import pytest

import boxes
import filesystems
import steps
from harness import (CGROUPS, SYS_PTRACE, USER, attempt, become, bulkhead, child, new_cgroup, outcome, read, sh,
                     start_child, succeeds, syscall)
from hpc import Launcher
from roamer import roamer
from site_layout import P1, Q1, SECRET, TOOLS, UNDECLARED, VOLUME

MOVES = int(os.environ.get("MOVES", 3000))


@pytest.fixture
def project(agent):
    """Adds projects for one test."""
    names = set()

    def put(name, **fields):
        names.add(name)
        succeeds(bulkhead("project", "apply", "-", input=json.dumps({"name": name, **fields}, default=str)))

    yield put
    for name in sorted(names):
        os.unlink(agent.config / f"projects/{name}.yaml")
    succeeds(bulkhead("reload"))
    agent.denials()


def outer_cgroup(account):
    """Where a job's task epilog runs."""
    job, stepd, _ = steps.new_step()
    assert steps.bind(stepd, job, account=account)["project"] == account
    return stepd


@pytest.fixture(params=["guarded", "outer"])
def unbound(request, project):
    if request.param == "outer":
        project("jobs", match={"slurm_accounts": ["jobs"]})
        return outer_cgroup("jobs")
    os.makedirs(f"{CGROUPS}/pods", exist_ok=True)
    return new_cgroup("/pods")


def on_one_processor(calls):
    """Each has a cache of its own."""
    os.sched_setaffinity(0, {0})
    return [outcome(*call) for call in calls]


def test_a_share_opens_no_more_to_a_jobs_outer_cgroup_than_to_its_tasks(project):
    root = VOLUME / "giver"
    files = [root / name for name in ("results/a", "results/key", "results/sub/b.pem", "private/secret")]
    sh(f"mkdir -p {root}/results/sub {root}/private; touch {' '.join(map(str, files))}; chown -R {USER} {root}")
    project("reader", match={"slurm_accounts": ["reader"]})
    project("giver", roots=[root], shares=[{"path": root / "results", "with": ["reader"]}],
            filesystem_policy={"deny": [files[1], f"{root}/results/**/*.pem"]})
    calls = [(read, file) for file in files] * 2
    for cgroup in outer_cgroup("reader"), new_cgroup(project="reader"):
        assert child(lambda: on_one_processor(calls), cgroup) == ["ok", "ENOENT", "EACCES", "ENOENT"] * 2
    assert child(lambda: on_one_processor(calls)) == ["ok"] * 8
    os.symlink("results/a", root / "link")  # above the share, where a lookup passes
    assert [attempt(cgroup, read, root / "link") for cgroup in (new_cgroup(project="reader"), None)] == ["ENOENT", "ok"]


@pytest.mark.core
def test_an_unbound_workload_cannot_rename_a_directory_above_a_root(unbound):
    calls = [(os.rename, Q1.parent, VOLUME / "moved"), (read, VOLUME / "moved/q1/secret"),
             (os.rename, VOLUME / "moved", Q1.parent)]
    assert child(lambda: on_one_processor(calls), unbound) == ["EACCES", "ENOENT", "ENOENT"]
    assert SECRET.exists() and child(lambda: on_one_processor(calls)) == ["ok"] * 3
    ordinary = [(os.rename, UNDECLARED, VOLUME / "moved"), (os.rename, VOLUME / "moved", UNDECLARED)]
    assert child(lambda: on_one_processor(ordinary), unbound) == ["ok"] * 2


@pytest.mark.core
def test_an_unbound_workload_cannot_do_that_through_an_overlay(project, unbound):
    top = filesystems.mounted("ext4") / f"layers-{os.path.basename(unbound)}"
    sh(f"modprobe overlay; mkdir -p {top}/upper/sessions/q {top}/work {top}/empty; chown -R {USER}:{USER} {top}")
    project("layered", roots=[top / "upper/sessions/q"])

    def rename_in_upper_layer():
        boxes.enter()
        options = f"lowerdir={top}/empty,upperdir={top}/upper,workdir={top}/work,userxattr"
        boxes.mount("overlay", "/mnt", "overlay", options=options)
        os.rename("/mnt/sessions", "/mnt/moved")

    assert attempt(unbound, rename_in_upper_layer) == "EPERM" and os.listdir(top / "upper") == ["sessions"]
    assert attempt(None, rename_in_upper_layer) == "ok" and os.listdir(top / "upper") == ["moved"]


def test_an_unbound_workload_cannot_take_a_snapshot_of_a_root(project, unbound):
    top = filesystems.mounted("btrfs") / f"snapped-{os.path.basename(unbound)}"
    sh(f"mkdir {top}; btrfs -q subvolume create {top}/all; mkdir {top}/all/q; chown -R {USER} {top}")
    project("snapped", roots=[top / "all/q"])

    def snapshot():
        arguments = struct.pack("q4088s", os.open(top / "all", os.O_RDONLY), b"copy")
        fcntl.ioctl(os.open(top, os.O_RDONLY), 0x50009401, bytearray(arguments))

    assert attempt(unbound, snapshot) == "EACCES" and os.listdir(top) == ["all"]
    assert attempt(None, snapshot) == "ok" and os.listdir(top / "copy") == ["q"]


@pytest.mark.core
def test_an_unbound_workload_cannot_trace_a_child_with_other_rights(unbound, q):
    def trace_child(cgroup):
        moved = os.pipe()
        finish = start_child(lambda: (become(q), os.write(moved[1], b"!"), time.sleep(0.5),
                                      outcome(syscall, SYS_PTRACE, 0, 0, 0, 0))[-1], user=None)
        os.read(moved[0], 1)
        become(cgroup)
        return finish()

    assert [child(lambda: trace_child(cgroup), user=None) for cgroup in (unbound, q)] == ["EPERM", "ok"]


def test_a_programs_name_excuses_nothing(agent, p):
    """An orphan, so that process 1 is its parent, with all of root's capabilities."""
    for name in "systemd", "systemd-executor":
        shutil.copy("/bin/dash", TOOLS / name)
        results = []
        for cgroup in p, None:
            script = f'until read -r _ _ _ parent _ < /proc/self/stat && [ $parent = 1 ]; do :; done; : < {SECRET}'
            results.append(subprocess.run([TOOLS / name, "-c", f"({script}; echo read) &"], capture_output=True,
                                          text=True, preexec_fn=lambda: become(cgroup, None)))
        os.unlink(TOOLS / name)
        assert [result.stdout for result in results] == ["", "read\n"] and "No such file" in results[0].stderr
    agent.denials()


@contextlib.contextmanager
def watcher(cgroup, paths):
    """Keeps opening the paths on the first processor. Gives a count of the results, once it has ended."""
    stop, counts = mmap.mmap(-1, 1), collections.Counter()

    def work():
        os.sched_setaffinity(0, {0})
        while not stop[0]:
            counts.update((path, outcome(lambda: os.close(os.open(path, os.O_RDONLY)))) for path in paths)
            time.sleep(0.01)
        return counts

    finish = start_child(work, cgroup)
    try:
        yield counts
    finally:
        stop[0] = 1
        counts.update(finish())


def move_beside(work, cgroups):
    with roamer(work, cgroups) as (moves, done):
        while moves() < MOVES:
            time.sleep(0.5)
    print(dict(done))


@pytest.fixture
def unrecorded(agent):
    """The agent would spend most of the time on the flood of denials. The kernel does not need it."""
    agent.process.send_signal(signal.SIGSTOP)
    yield
    agent.process.send_signal(signal.SIGCONT)
    agent.denials()


def test_a_neighbour_that_moves_in_from_a_free_cgroup_frees_nobody(p, unrecorded):
    """A new terminal takes the slow way to its maker's subject each time."""
    with watcher(p, [SECRET, P1 / "file"]) as counts:
        move_beside(lambda: outcome(lambda: os.close(os.open("/dev/ptmx", os.O_RDWR))), [new_cgroup(), p])
    print(dict(counts))
    assert set(counts) == {(SECRET, "ENOENT"), (P1 / "file", "ok")}
    assert attempt(p, read, SECRET) == "ENOENT" and attempt(None, read, SECRET) == "ok"


def test_a_neighbour_that_moves_between_projects_leaves_no_rights_behind(p, q, unrecorded):
    """It goes through more of Q's directories than the cache holds, so that it keeps filling entries."""
    child(lambda: [os.makedirs(Q1 / f"many/{number}") for number in range(900)])
    directories = [os.open(Q1 / f"many/{number}", os.O_PATH) for number in range(900)]
    turns = itertools.cycle(directories)
    with watcher(p, [SECRET, P1 / "file"]) as of_p, watcher(q, [SECRET, P1 / "file"]) as of_q:
        move_beside(lambda: outcome(lambda: os.close(os.open(".", os.O_RDONLY, dir_fd=next(turns)))), [p, q])
    for fd in directories:
        os.close(fd)
    shutil.rmtree(Q1 / "many")
    print(dict(of_p), dict(of_q))
    assert set(of_p) == {(SECRET, "ENOENT"), (P1 / "file", "ok")}
    assert set(of_q) == {(SECRET, "ok"), (P1 / "file", "ENOENT")}


@pytest.mark.parametrize("mode", ["audit", "ownership"])
def test_a_sandboxs_own_policy_holds_in_every_mode(agent, project, mode):
    root = VOLUME / f"in-{mode}"
    sh(f"mkdir {root}; cd {root}; echo open > open; echo secret > secret; chown -R {USER} .")
    project(mode, roots=[root], mode=mode, members={"users": [USER]}, filesystem_policy={"deny": [root / "open"]})
    script = f"""cat {root}/open {root}/secret {UNDECLARED}/file {TOOLS}/file; echo; echo changed > {root}/secret
        unshare -Urm mount --bind {root} /mnt && echo mounted"""
    for has_agent, layers in (True, []), (True, ["--layers", "bpf"]), (False, []):
        result = Launcher(agent.config, has_agent)("--project", mode, *layers, "--rw", root, "--ro", UNDECLARED,
                                                   "--deny", root / "secret", "--", "sh", "-c", script, user=USER)
        assert (result.stdout, read(root / "secret")) == ("open\ndata\n", "secret\n"), result.stderr
    for path, is_enforced in (root / "secret", True), (root / "open", False):
        asked = bulkhead("why", "--json", "--project", mode, "--rw", root, "--deny", root / "secret", "read", path)
        assert (asked.returncode, json.loads(asked.stdout)["enforced"]) == (1, is_enforced)
    assert {(each["path"], each["enforced"]) for each in agent.denials() if each["reason"] == "denied"} == {
        (str(root / "secret"), True), (str(root / "open"), False)}
    assert succeeds(bulkhead("run", "--project", mode, "--", "cat", root / "secret", user=USER)) == "secret\n"
