"""Files keep an owner, or stay hidden, through each change of the projects."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import faults
import filesystems
from harness import (BULKHEAD, USER, attempt, bulkhead, child, eventually, get, new_cgroup, outcome, read, sh, succeeds,
                     write)

TOP = Path("/data/owners")
AREAS = TOP / "areas"
PROJECTS = {"wide": {"filesystem_policy": {"read_write": [TOP / "volume"]}}, "loose": {"mode": "ownership"},
            "giver": {}, "taker": {}}


@pytest.fixture(scope="module")
def agent(node):
    sh(f"mkdir -p {AREAS}/near {TOP}/volume")
    return node.use(PROJECTS)


@pytest.fixture
def others(agent):
    """Only ownership keeps these from the volume."""
    yield [new_cgroup(project=name) for name in ("wide", "loose")]
    agent.denials()


def project(*words, **options):
    return succeeds(bulkhead("project", *words, **options))


def make(name):
    root = TOP / "volume" / name
    sh(f"mkdir -p {root}/sub; printf data | tee {root}/file > {root}/sub/file; chown -R {USER} {TOP}/volume")
    return root


def calls_on(root, cgroup):
    calls = [(read, root / "file"), (write, root / "file", "data"), (os.listdir, root), (os.stat, root / "sub"),
             (os.mkdir, root / "new"), (os.rmdir, root / "new")]
    return child(lambda: {outcome(*call) for call in calls}, cgroup)


def status():
    return json.loads(bulkhead("status", "--json").stdout)


def test_a_removed_root_stays_hidden_until_it_is_taken_or_released(agent, others):
    removed, deleted, saved = make("removed"), make("deleted"), agent.state / "last-good-config.cbor"
    project("apply", "-", input=f"name: brief\nroots: [{removed}, {deleted}]")
    former, before = new_cgroup(project="brief"), saved.stat().st_ino
    assert calls_on(removed, former) == {"ok"}
    project("remove-root", "brief", removed)
    assert [calls_on(removed, each) for each in (*others, former)] == [{"ENOENT"}] * 3
    project("delete", "brief")
    assert [calls_on(deleted, each) for each in others] == [{"ENOENT"}] * 2
    assert [attempt(each, os.rename, deleted, deleted.with_name("moved")) for each in others] == ["ENOENT"] * 2
    assert calls_on(removed, None) == calls_on(deleted, None) == {"ok"}
    assert any("stay hidden: 2" in note for note in status()["notes"])
    project("add-root", "taker", removed)
    taker = new_cgroup(project="taker")
    assert [calls_on(removed, each) for each in (taker, *others)] == [{"ok"}, {"ENOENT"}, {"ENOENT"}]
    assert saved.stat().st_ino == before, "a whole load replaces this file"

    project("add-root", "taker", deleted / "sub")
    assert [attempt(each, read, deleted / name) for each in (taker, *others) for name in ("file", "sub/file")] == [
        "ENOENT", "ok", *["ENOENT"] * 4]
    project("release", deleted)
    project("remove-root", "taker", removed, "--release")
    assert [attempt(each, read, root / "file") for each in others for root in (removed, deleted)] == ["ok"] * 4


def test_a_hidden_root_that_is_a_bind_mount_is_hidden_at_its_source_too(agent, others, mounts):
    source, point = make("source"), TOP / "point"
    mounts(f"--bind {source}", point)
    project("add-root", "giver", point)
    project("remove-root", "giver", point)
    assert [calls_on(root, each) for each in others for root in (source, point)] == [{"ENOENT"}] * 4
    assert "cross_project" in bulkhead("why", "--project", "wide", "read", source / "file").stdout
    project("release", point)


def test_a_symlink_in_a_templates_directory_is_a_project_or_bad_health(agent, others):
    target, claimed = make("far"), make("claimed")
    os.symlink(target, AREAS / "far")
    project("apply", "-", input=f"discover: {AREAS}/${{PROJECT}}\nmode: ownership")
    near = new_cgroup(project="near")
    assert [calls_on(root, each) for each in (near, *others) for root in (target, AREAS / "far")] == [{"ENOENT"}] * 6
    far = new_cgroup(project="far")
    assert [calls_on(root, each) for each in (far, None) for root in (target, AREAS / "far")] == [{"ok"}] * 4
    assert attempt(far, os.unlink, AREAS / "far", user=0) == "EACCES" and status()["enforcing"]

    os.symlink(claimed, AREAS / ".new")
    os.lchown(AREAS / ".new", USER, USER)
    os.rename(AREAS / ".new", AREAS / "mine")
    eventually(lambda: get("/healthz")[0] != 200)
    [problem] = status()["problems"]
    assert f"{AREAS}/mine" in problem and "owner" in problem and problem in bulkhead("check", agent.config).stderr
    assert bulkhead("bind", "--project", "mine", new_cgroup()).returncode != 0
    os.unlink(AREAS / "mine")
    eventually(lambda: get("/healthz")[0] == 200)


def killed_at_rename(number, *words):
    command = [*faults.injecting(("/^rename", number), "kill"), BULKHEAD, "project", *words]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


def test_the_agent_takes_an_unfinished_move_whole(agent, others):
    root = make("moved")
    project("add-root", "giver", root)
    cgroups = [new_cgroup(project=name) for name in ("giver", "taker")]
    killed_at_rename(3, "move-root", root, "--to", "taker")
    assert str(root) not in "".join(read(path) for path in agent.config.glob("projects/*.yaml"))
    succeeds(bulkhead("reload", "--changed"))
    for step in range(2):
        assert [attempt(each, read, root / "file") for each in cgroups + others] == ["ENOENT", "ok", "ENOENT", "ENOENT"]
        project("move-root", root, "--to", "taker")
    assert [path.name for path in agent.config.glob("projects/.[inus]*")] == []


@pytest.mark.parametrize("renames", [2, 4, 5])
def test_a_refused_change_is_undone_wherever_its_command_is_killed(agent, mounts, renames):
    """Before the agent is asked, before the undo is committed, and after."""
    owned, alias = make("owned"), TOP / "window"
    project("add-root", "taker", owned)
    mounts(f"--bind {owned}/sub", alias)
    before = read(agent.config / "projects/giver.yaml")
    killed_at_rename(renames, "add-root", "giver", alias)
    project("set-mode", "taker", "enforce")
    assert read(agent.config / "projects/giver.yaml") == before and status()["reload_error"] is None
    assert [path.name for path in agent.config.glob("projects/.[inus]*")] == []


def test_on_a_server_what_cannot_be_told_stays_closed(agent):
    """Squashed root cannot search a user's directory, and the server's clock may lag behind this node's."""
    top = filesystems.mounted("nfs") / "undeclared"
    child(lambda: (os.makedirs(top / "data/private", 0o700), os.mkdir(top / "root")))
    refused = bulkhead("project", "allow", "taker", top / "data")
    assert refused.returncode != 0 and f"{top}/data/private cannot be searched" in refused.stderr
    project("add-root", "taker", top / "root")
    assert "stays hidden" in bulkhead("project", "undo").stderr
    project("release", top / "root")
