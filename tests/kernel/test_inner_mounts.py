"""A filesystem that is mounted inside a partitioned directory or a share takes on what holds around it."""

import json
import os
import subprocess

import pytest

from harness import USER, bulkhead, child, new_cgroup, outcome, read, sh, succeeds
from site_layout import PARTITIONED
from test_sandbox import own_directory

TMPFS = f"-t tmpfs -o uid={USER} inner"


@pytest.fixture
def projects(agent):
    """Adds one, and deletes it after the test."""
    names = []

    def add(name, **project):
        succeeds(bulkhead("project", "apply", "-", input=json.dumps({"name": name, **project}, default=str)))
        names.append(name)

    yield add
    for name in reversed(names):
        succeeds(bulkhead("project", "delete", "--release", name))


def outcomes(calls, cgroup=None):
    return dict(zip(calls, child(lambda: [outcome(*call) for call in calls], cgroup)))


def test_a_filesystem_on_the_way_to_a_root_is_partitioned(agent, mounts, projects):
    way, again = PARTITIONED / "way", own_directory()
    mounts(TMPFS, way)
    mounts(f"--bind {way}", again)
    sh(f"cd {way}; mkdir root stray; touch -d @1 loose root/file stray/file; chown -R {USER} .")
    projects("deep", roots=[way / "root"])
    calls = [(os.utime, way / "loose"), (os.utime, way / "stray"), (os.listxattr, way / "loose"),
             (os.chdir, way / "stray"), (os.utime, way / "stray/file"), (read, again / "stray/file")]
    deep = new_cgroup(project="deep")
    os.makedirs("/sys/fs/cgroup/pods/unmatched", exist_ok=True)
    for cgroup in "/pods/unmatched", deep:
        assert outcomes(calls, cgroup) == dict.fromkeys(calls, "ENOENT")
    assert [each["reason"] for each in agent.denials()] == ["cross_project"] * 2 * len(calls)
    assert [os.stat(way / name).st_mtime for name in ("loose", "stray/file")] == [1, 1]
    assert child(lambda: outcome(os.utime, way / "root/file"), deep) == "ok"
    assert outcomes(calls) == dict.fromkeys(calls, "ok")


def test_a_filesystem_or_a_root_in_a_share_overrides_no_pattern(agent, mounts, projects):
    top = own_directory()
    share = top / "q"
    for name in "secret", "data", "open":
        mounts(TMPFS, share / name / "mounted")
    sh(f"cd {share}; mkdir secret/root; for each in */*; do cp /bin/true $each; done; chown -R {USER} .")
    projects("reader", filesystem_policy={"deny": [f"{top}/**/secret"], "no_execute": [f"{top}/**/data"]})
    projects("owner", roots=[share, share / "secret/root"], shares=[{"path": share, "with": ["reader"]}])
    expected = {(open, share / "secret/mounted/true"): "ENOENT", (open, share / "secret/root/true"): "ENOENT",
                (open, share / "data/mounted/true"): "ok", (subprocess.call, share / "data/mounted/true"): "EACCES",
                (subprocess.call, share / "open/mounted/true"): "ok"}
    assert outcomes(expected, new_cgroup(project="reader")) == expected
    assert [each["reason"] for each in agent.denials()] == ["cross_project", "cross_project", "no_execute"]
    assert bulkhead("why", "--project", "reader", "read", share / "secret/mounted/true").returncode == 1
    assert set(outcomes(expected).values()) == {"ok"}
