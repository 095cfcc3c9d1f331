"""Operation x place x filesystem, against the manual's table."""

import functools
import os

import pytest

import filesystems
import site_layout
from harness import REPOSITORY, child, new_cgroup, outcome
from operations import OPERATIONS, populate, snapshot

PLACES = {"own": "own", "read_write": "rw", "no_execute": "rw/no-exec", "read_only": "ro",
          "read_only in read_write": "rw/ro", "deny": "rw/deny", "undeclared": "undeclared", "foreign": "foreign",
          "foreign, bound": "foreign"}
USER_XATTRS = {"getxattr user.*", "setxattr", "removexattr"}
IOCTLS = {"ioctl that reads", "ioctl that changes"}
# What a filesystem may lack, on some kernel, even unconfined.
REMOTE = IOCTLS | {"open O_TMPFILE", "RENAME_EXCHANGE"}
MAY_LACK = {"tmpfs": USER_XATTRS, "overlay": {"open O_TMPFILE"}, "fuse": REMOTE, "ceph": REMOTE,
            "nfs": REMOTE | USER_XATTRS | {"set an ACL", "open O_RDONLY+O_TRUNC"}}


@functools.cache
def manual():
    lines = (REPOSITORY / "docs/operations.md").read_text().split("\n\n## ")[0].splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|")
    return {place: {row[0]: row[column] for row in rows} for column, place in enumerate(header) if column}


def perform(names, directory, cgroup=None):
    return child(lambda: {name: outcome(OPERATIONS[name], directory) for name in names}, cgroup)


@functools.cache
def supported(kind):
    directory = filesystems.mounted(kind) / "probe"
    child(lambda: populate(directory))
    results = perform(OPERATIONS, directory)
    lacking = {name: result for name, result in results.items() if result != "ok"}
    assert set(lacking) <= MAY_LACK.get(kind, set()), lacking
    return [name for name in OPERATIONS if name not in lacking]


def check_column(agent, cgroup, kind, place, directory):
    expected = {name: manual()[place][name] for name in supported(kind)}
    refused = {name: result for name, result in expected.items() if result != "ok"}
    allowed = {name: result for name, result in expected.items() if result == "ok"}
    agent.settle()
    before = child(lambda: snapshot(directory))
    assert perform(refused, directory, cgroup) == refused
    assert child(lambda: snapshot(directory)) == before
    assert perform(allowed, directory, cgroup) == allowed
    assert perform(refused, directory) == dict.fromkeys(refused, "ok")
    denials = agent.summary()
    assert len(denials) == len(refused), f"each refusal is recorded once: {denials}"
    assert [path for _, _, path in denials if not path.startswith(f"/vol/{kind}/")] == []


def test_the_manual_lists_exactly_what_is_tested():
    assert list(manual()) == [*PLACES, "foreign, unconcealed"]
    assert list(manual()["own"]) == list(OPERATIONS)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", site_layout.FILESYSTEMS)
def test_operations(agent, p, mounts, kind, place):
    top = filesystems.mounted(kind)
    directory = top / PLACES[place] / f"table-{len(place)}"
    child(lambda: populate(directory))
    if place == "foreign, bound":
        child(lambda: os.mkdir(top / "rw/bound"))
        mounts(f"--bind {directory}", top / "rw/bound")
        directory = top / "rw/bound"
    check_column(agent, p, kind, place, directory)


@pytest.mark.unshared
@pytest.mark.parametrize("kind", site_layout.FILESYSTEMS)
@pytest.mark.slow
def test_foreign_files_are_as_safe_unconcealed(node, kind):
    agent = node.use(site_layout.PROJECTS, {**site_layout.SETTINGS, "conceal": False})
    directory = filesystems.mounted(kind) / "foreign/unconcealed"
    child(lambda: populate(directory))
    check_column(agent, new_cgroup(project="P"), kind, "foreign, unconcealed", directory)
