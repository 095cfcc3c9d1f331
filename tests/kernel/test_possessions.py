"""Another project's processes do not show, and its IPC objects cannot be used."""

import multiprocessing
import os
import subprocess

import pytest

from harness import USER, attempt, become, child, new_cgroup, outcome, read, sh, write
from possessions import Objects, process_in, uses_of_process

RULES = {"filesystem_policy": {"include": ["system", "mpi"]}}


@pytest.fixture
def agent(node):
    sh("mkdir -p -m 777 /dev/shm/root")
    return node.use({"P": {"roots": ["/dev/shm/root"], "shares": [{"path": "/dev/shm/root", "with": ["Q"]}], **RULES},
                     "Q": RULES})


def outcomes(cgroup, calls):
    return child(lambda: [outcome(call) for call in calls], cgroup)


@pytest.mark.core
def test_a_process_shows_only_in_its_project(agent, p, q):
    with process_in(p) as pid:
        assert set(outcomes(q, uses_of_process(pid))) == {"ENOENT"}
        assert {*outcomes(new_cgroup(project="P"), uses_of_process(pid)),
                *outcomes(None, uses_of_process(pid))} == {"ok"}
        listed = [subprocess.check_output(["ps", "-e", "-o", "pid="], preexec_fn=lambda: become(cgroup)).split()
                  for cgroup in (q, p)]
        assert [(b"%d" % pid in pids, b"1" in pids) for pids in listed] == [(False, True), (True, True)]


@pytest.mark.core
def test_ipc_objects_are_their_makers_projects(agent, p, q):
    objects = Objects(77)
    ids = child(objects.make, p)
    calls = objects.uses(ids) + objects.removals(ids)
    assert outcomes(q, calls) == ["EACCES"] * len(calls)
    assert os.path.getsize(objects.file) == 0
    denials = agent.denials()
    assert {(each["reason"], each["owner_project"]) for each in denials} == {("cross_project", "P")}
    assert {(each["operation"], each["path"]) for each in denials} >= {("open", objects.file), ("ipc", None)}
    assert set(outcomes(None, objects.uses(ids))) == set(outcomes(new_cgroup(project="P"), calls)) == {"ok"}
    ids = child(objects.make)  # perhaps at the same addresses
    assert set(outcomes(q, objects.uses(ids) + objects.removals(ids))) == {"ok"}


def test_named_semaphores_and_roots_in_dev_shm_work(agent, p, q):
    assert child(lambda: multiprocessing.get_context("fork").Lock().acquire(), p)
    assert attempt(p, write, "/dev/shm/root/file") == attempt(q, read, "/dev/shm/root/file", user=USER) == "ok"
