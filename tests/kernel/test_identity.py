"""Rules keep to their objects through evictions, replacements and mounts."""

import ctypes
import os

import pytest

import filesystems
import site_layout
from harness import attempt, become, checked, child, libc, outcome, read, sh, write
from site_layout import P1, Q1, SCRATCH, UNDECLARED

EVERY_FILESYSTEM = pytest.mark.parametrize("kind", site_layout.FILESYSTEMS)
PLACES = ("own", "rw", "ro", "rw/ro", "rw/deny", "undeclared", "foreign")
VERDICTS = [("ok", "ok")] * 2 + [("ok", "EACCES")] * 2 + [("EACCES", "EACCES")] * 2 + [("ENOENT", "ENOENT")]


def drop_caches():
    os.sync()
    write("/proc/sys/vm/drop_caches", "2")


def prepare(agent, kind):
    top = filesystems.mounted(kind)
    child(lambda: [write(top / place / "probe", "data") for place in PLACES])
    agent.settle()
    return top


def verdicts(agent, cgroup, top):
    found = child(lambda: [(outcome(read, top / place / "probe"), outcome(open, top / place / "probe", "a"))
                           for place in PLACES], cgroup)
    assert len(agent.denials()) == sum(result != "ok" for pair in found for result in pair)
    return found


@EVERY_FILESYSTEM
def test_rules_outlast_dropped_caches(agent, p, kind):
    top = prepare(agent, kind)
    agent.process.send_signal(19)
    drop_caches()
    found = child(lambda: [outcome(read, top / place / "probe") for place in PLACES], p)
    agent.process.send_signal(18)
    assert found == [verdict for verdict, _ in VERDICTS]
    agent.denials()
    drop_caches()
    assert verdicts(agent, p, top) == VERDICTS


@pytest.mark.parametrize("kind", ["xfs", "btrfs", "overlay", "nfs", "fuse"])
def test_rules_outlast_a_remount(agent, p, kind):
    top = prepare(agent, kind)
    sh(f"umount {top}; mount {filesystems.mount_arguments(kind)} {top}")
    agent.settle()
    assert verdicts(agent, p, top) == VERDICTS


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_a_reused_inode_number_inherits_nothing(agent, p, kind):
    top = prepare(agent, kind)
    ruled = top / "rw/ro-file"
    child(lambda: write(ruled))
    assert attempt(p, write, ruled) == "EACCES"
    number = ruled.stat().st_ino
    ruled.unlink()
    drop_caches()
    candidates = [top / f"rw/reuse-{index}" for index in range(200)]
    child(lambda: [write(path) for path in candidates])
    heir, = (path for path in candidates if path.stat().st_ino == number)
    assert attempt(p, write, heir) == "ok"


@EVERY_FILESYSTEM
def test_a_declared_file_replaced_from_outside_keeps_its_rule(agent, p, kind):
    top = prepare(agent, kind)
    ruled = top / "rw/ro-file"
    for text in ("first", "second"):
        child(lambda: (write(top / "rw/new", text), os.rename(top / "rw/new", ruled)))
        calls = [(write, ruled), (os.unlink, ruled), (os.rename, top / "rw/probe", ruled)]
        assert child(lambda: [outcome(*call) for call in calls] + [read(ruled)], p) == ["EACCES"] * 3 + [text]


def test_creating_over_an_uncached_read_only_file_on_nfs_leaves_it_whole(agent, p):
    top = prepare(agent, "nfs")
    on_server = filesystems.EXPORT / "vol/rw/ro-file"
    child(lambda: write(on_server, "whole"))
    drop_caches()
    call = (os.open, top / "rw/ro-file", os.O_CREAT | os.O_TRUNC | os.O_WRONLY)
    assert attempt(p, *call) == "EACCES"
    assert read(on_server) == "whole"
    assert len(agent.denials()) == 1
    assert attempt(None, *call) == "ok"
    assert read(on_server) == ""


def test_a_mount_takes_the_rule_of_its_mount_point(agent, p, mounts):
    points = [SCRATCH / "mounted", UNDECLARED / "mounted", Q1 / "mounted"]
    for point in points:
        mounts("-t tmpfs -o mode=777 tmpfs", point)
        child(lambda: write(point / "file"))
    for call in (write, os.utime):
        assert [attempt(p, call, point / "file") for point in points] == ["ok", "EACCES", "ENOENT"]
    mounts(f"--bind {Q1}/mounted", P1 / "bound")
    agent.settle()
    assert (attempt(p, read, P1 / "bound/file"), attempt(None, read, P1 / "bound/file")) == ("ENOENT", "ok")
    assert [reason for reason, _, _ in agent.summary()].count("cross_project") == 3


def test_a_root_and_a_rule_keep_their_rights_when_one_is_mounted_in_the_other(agent, p, mounts):
    mounts(f"--bind {SCRATCH}/golden", P1 / "golden")
    mounts(f"--bind {P1}/src", SCRATCH / "golden/src")
    for has_volume in False, True:  # with one, the project's roots are rules of its own tree
        mounts("-t tmpfs -o mode=777 tmpfs" if has_volume else f"--bind {SCRATCH}", P1 / "volume")
        agent.settle()
        paths = P1 / "golden/new", SCRATCH / "golden/src/new", P1 / "volume/new"
        assert [attempt(p, write, path) for path in paths] == ["EACCES", "ok", "ok"]
    assert not (P1 / "golden/new").exists()


def test_an_automount_is_covered_from_its_first_access(agent, p):
    """A second filesystem on the server is a mount that the client makes when it is first entered."""
    top = prepare(agent, "nfs")
    places = ("rw", "ro", "foreign")
    for index, place in enumerate(places):
        inner = filesystems.EXPORT / "vol" / place / "inner"
        sh(f"""mkdir {inner}; mount -t tmpfs -o mode=777 tmpfs {inner}; install -m 666 /dev/null {inner}/file
               exportfs -o rw,fsid={index + 1},no_subtree_check,insecure 127.0.0.1:{inner}""")
    paths = [top / place / "inner/file" for place in places]
    assert "/inner " not in "".join(line for line in open("/proc/mounts") if " nfs4 " in line)
    assert child(lambda: [outcome(write, path) for path in paths], p) == ["ok", "EACCES", "ENOENT"]
    assert child(lambda: [outcome(write, path) for path in paths]) == ["ok"] * 3
    assert f"{top}/rw/inner nfs4" in read("/proc/mounts")
    assert [reason for reason, _, _ in agent.summary()] == ["read_only", "cross_project"]
    sh(f"umount {top}/rw/inner {top}/ro/inner {top}/foreign/inner")


def test_only_an_overlays_merged_directory_is_granted(agent, p, mounts):
    layers = UNDECLARED / "layers"
    sh(f"""mkdir -p {layers}/lower/sub {layers}/upper {layers}/work; echo lower > {layers}/lower/sub/file
           chown -R 1000:1000 {layers}""")
    merged = SCRATCH / "merged"
    mounts(f"-t overlay -o lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work overlay", merged)

    def work():
        before = read(merged / "sub/file"), os.listdir(merged / "sub")
        write(merged / "sub/file", "copied up")
        os.utime(merged / "sub/file", (1, 1))
        return before, read(merged / "sub/file"), outcome(read, layers / "lower/sub/file")

    assert child(work, p) == (("lower\n", ["file"]), "copied up", "EACCES")
    assert agent.summary() == [("undeclared", "open", str(layers / "lower/sub/file"))]


def test_a_handle_opens_no_more_than_a_path(agent, p):
    top = prepare(agent, "ext4")

    def handle_of(path):
        handle = ctypes.create_string_buffer(b"\x80\0\0\0", 136)
        checked(libc.name_to_handle_at(-100, bytes(path), handle, ctypes.byref(ctypes.c_int()), 0))
        return handle

    def open_all():
        mount = os.open(top / "rw", os.O_RDONLY)
        return [outcome(lambda: checked(libc.open_by_handle_at(mount, handle, os.O_RDONLY))) for handle in handles]

    handles = [handle_of(top / place / "probe") for place in ("own", "undeclared", "foreign")]
    assert child(open_all, p, None) == ["ok", "EACCES", "ENOENT"]
    drop_caches()
    assert child(open_all, p, None) == ["EACCES"] * 3
    assert child(open_all, None, None) == ["ok"] * 3
    assert [reason for reason, _, _ in agent.summary()] == ["undeclared", "cross_project"] + ["unknown_location"] * 3


@pytest.mark.parametrize("top, depth, reason", [(P1, 2100, None), (SCRATCH / "golden", 2100, "read_only"),
                                                (Q1, 2100, "cross_project"), (P1, 4100, "too_deep")])
def test_depth(agent, p, top, depth, reason):
    def at_bottom(cgroup):
        os.chdir(top)
        for _ in range(depth):
            outcome(os.mkdir, "d")
            os.chdir("d")
        write("file")
        os.chmod("file", 0o666)
        become(cgroup)
        return outcome(open, "file", "a")

    expected = {None: "ok", "cross_project": "ENOENT"}.get(reason, "EACCES")
    assert [child(lambda: at_bottom(cgroup), user=None) for cgroup in (p, None)] == [expected, "ok"]
    assert [denial["reason"] for denial in agent.denials()] == ([reason] if reason else [])
