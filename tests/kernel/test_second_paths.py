"""Snapshots and second mounts show a project's files at paths that no root names."""

import json
import os

import pytest

import filesystems
from harness import USER, attempt, bulkhead, child, new_cgroup, outcome, read, sh, succeeds, write
from site_layout import VOLUME

TOP = VOLUME / "snapped"
DEEP = TOP.joinpath(*"abcd")
SNAPSHOTS = [".snapshot/monday", ".snap/monday", ".snapshots/monday", ".zfs/snapshot/monday", "~own/monday/tree"]
NFS = VOLUME / "first"
PROJECTS = {
    "P": {"roots": [TOP / "p", DEEP / "e/f/g/p", TOP / "homes/p"], "members": {"users": [USER]},
          "filesystem_policy": {"read_only": [VOLUME], "deny": [TOP / "p/secret"]}},
    "Q": {"roots": [TOP / "q", DEEP / "e/f/g/q", NFS / "sub/q"]},
    "narrow": {"roots": [TOP / "n"], "members": {"users": [USER]}},
    "wary": {"roots": [TOP / "w"], "filesystem_policy": {"deny": [TOP / ".snapshot"]}},
}


@pytest.fixture(scope="module")
def agent(node):
    sh(f"""mkdir -p {TOP}; cd {TOP}
        for top in . {' '.join(f"'{each}'" for each in SNAPSHOTS)}; do
            for name in p q n w homes/p homes/other loose; do mkdir -p $top/$name; echo data > $top/$name/file; done
            echo data > $top/p/secret
        done
        mkdir -p .lustre/fid p/.snapshots {DEEP}/.snap/monday/e/f/g/p {DEEP}/.snap/monday/e/f/g/q
        touch .lustre/id .lustre/fid/id
        touch {DEEP}/.snap/monday/e/f/g/p/file {DEEP}/.snap/monday/e/f/g/q/file; chown -R {USER} .""")
    return node.use(PROJECTS, {"partitioned": [TOP / "homes"], "snapshots": ["~own/*/tree"]})


def agrees(project, cgroup, expected):
    """The kernel and `why` on each (access, path), which all succeed unconfined."""
    def verdicts():
        return {(access, path): outcome(open, path, access[0].replace("w", "a")) for access, path in expected}

    assert child(verdicts, cgroup) == expected
    assert set(child(verdicts).values()) == {"ok"}
    for (access, path), result in expected.items():
        assert bulkhead("why", "--project", project, access, path).returncode == (result != "ok"), path


@pytest.mark.parametrize("snapshot", SNAPSHOTS)
def test_a_file_in_a_snapshot_has_its_live_paths_owner_and_read_rights(agent, p, snapshot):
    top = TOP / snapshot
    agrees("P", p, {("read", top / "q/file"): "ENOENT", ("read", top / "homes/other/file"): "ENOENT",
                    ("read", top / "p/secret"): "EACCES", ("write", top / "p/file"): "EACCES",
                    ("read", top / "p/file"): "ok", ("read", top / "homes/p/file"): "ok",
                    ("read", top / "loose/file"): "ok"})
    assert attempt(p, os.stat, top / "q/missing") == "ENOENT"
    assert [(each["reason"], each["owner_project"]) for each in agent.denials()] == [
        ("cross_project", "Q"), ("cross_project", None), ("denied", "P"), ("read_only", "P"), ("cross_project", "Q")]


def test_deep_mounted_unknown_and_denied_snapshots(agent, p, mounts):
    mounts(f"-t tmpfs -o uid={USER} snapshot", TOP / ".zfs/snapshot/mounted")
    sh(f"cd {TOP}/.zfs/snapshot/mounted; cp -a ../monday/* .")
    agent.settle()
    deep = DEEP / ".snap/monday/e/f/g"
    agrees("P", p, {("read", deep / "q/file"): "ENOENT", ("read", deep / "p/file"): "ok",
                    ("read", TOP / ".zfs/snapshot/mounted/q/file"): "ENOENT",
                    ("read", TOP / ".zfs/snapshot/mounted/p/file"): "ok",
                    ("read", TOP / ".lustre/fid/id"): "EACCES", ("read", TOP / ".lustre/id"): "EACCES"})
    agrees("wary", new_cgroup(project="wary"),
           {("read", TOP / ".snapshot/monday/w/file"): "EACCES", ("read", TOP / ".snap/monday/w/file"): "ok"})
    agent.denials()


def test_a_user_restores_their_own_file_and_a_program_keeps_its_own_snapshots(agent, p):
    succeeds(bulkhead("run", "--project", "narrow", "--", "cp", TOP / ".snapshot/monday/n/file", TOP / "n/restored",
                      user=USER))
    kept = TOP / "p/.snapshots/TestOutput"
    assert [attempt(p, call, kept) for call in (write, read, os.unlink)] == ["ok"] * 3


def test_snapshots_are_hidden_without_the_agent(agent):
    result = bulkhead("run", "--config", agent.config, "--project", "P", "--", "cat", TOP / "p/file",
                      TOP / ".snapshot/monday/q/file", user=USER,
                      env={"PATH": "/usr/bin", "BULKHEAD_SOCKET": "/run/none"})
    assert result.stdout == "data\n" and "monday/q/file: No such file" in result.stderr


def test_a_snapshot_directory_at_the_very_top_is_hidden_without_the_agent(agent):
    copy = f"/.snapshot/monday{TOP}/q/file"
    sh(f"install -D {TOP}/q/file {copy}")
    result = bulkhead("run", "--config", agent.config, "--ro", "/", "--", "cat", copy, user=USER,
                      env={"PATH": "/usr/bin", "BULKHEAD_SOCKET": "/run/none"})
    assert child(lambda: read(copy)) == "data\n"
    sh("rm -r /.snapshot")
    assert result.stdout == "" and "q/file: No such file" in result.stderr


def test_a_second_mount_of_an_export_has_the_same_owners(agent, p, mounts):
    source = filesystems.export("twice")
    sh(f"cd {filesystems.EXPORT}/twice; mkdir -p sub/q/inner sub/open; echo data | tee sub/q/inner/file sub/open/file")
    mounts(source, NFS)
    mounts(f"-o nosharecache {source}/sub", VOLUME / "part")
    mounts(f"-o nosharecache {source}/sub/q/inner", VOLUME / "inside")
    mounts(f"-o nosharecache {source.replace('127.0.0.1:', 'localhost:')}", VOLUME / "renamed")
    notes = json.loads(succeeds(bulkhead("status", "--json")))["notes"]
    agrees("P", p, {("read", NFS / "sub/q/inner/file"): "ENOENT", ("read", VOLUME / "part/q/inner/file"): "ENOENT",
                    ("read", VOLUME / "inside/file"): "ENOENT", ("read", VOLUME / "part/open/file"): "ok"})
    warning = f"{VOLUME}/renamed may be a second mount of {NFS}"
    assert warning in "".join(notes) and warning in bulkhead("check", agent.config).stderr
    agent.denials()
