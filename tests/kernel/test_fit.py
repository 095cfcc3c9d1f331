"""Nothing is taken on trust from a kernel."""

import ctypes
import fcntl
import json
import os
import re
import struct

import pytest

from harness import (BULKHEAD, CGROUPS, LINUX, NEW_MOUNTS, NEW_USER, USER, WORK, attempt, bulkhead, checked, child,
                     libc, outcome, sh, start_child, succeeds, syscall)
from operations import AT_FDCWD
from site_layout import P1, TOOLS, UNDECLARED


def altered(old, new):
    """A copy of the program that expects something else of the kernel."""
    program = open(BULKHEAD, "rb").read()
    assert old in program and len(old) == len(new)
    (WORK / "altered").write_bytes(program.replace(old, new))
    os.chmod(WORK / "altered", 0o755)
    return WORK / "altered"


@pytest.mark.core
def test_every_hook_on_files_is_known_and_every_fast_path_is_on_that_can_be(agent):
    found = json.loads(succeeds(bulkhead("doctor", "--json")))["bpf"]
    assert found["unknown_hooks"] == [] and found["fast_paths"] == {
        "cache": True, "direct_reads": LINUX >= (6, 2), "inline_names": True}
    assert ("inode_file_setattr" in found["absent_hooks"]) == (LINUX < (6, 17))
    assert agent.metrics()["bulkhead_fast_path", "cache"] == 1


@pytest.mark.parametrize("old, new, sentence", [
    (b"fs_context* fs_parameter*", b"fs_parameter* fs_context*", "parse_param takes (fs_context* fs_parameter*), and"),
    (b"\0mnt_mountpoint\0", b"\0mnt_mountpoinT\0", "mount.mnt_mountpoinT is missing")], ids=["hook", "field"])
def test_an_unknown_shape_is_refused_in_one_sentence(node, agent, old, new, sentence):
    node.clear()
    result = bulkhead("agent", "--config", agent.config, program=altered(old, new))
    assert result.returncode == 1 and sentence in result.stderr and result.stderr.count("\n") == 1


def test_the_self_test_finds_one_family_of_hooks_amiss(node):
    node.clear()
    program = open(BULKHEAD, "rb").read()
    swap = {b"lsm/path_chmod\0": b"lsm/move_mount\0", b"lsm/move_mount\0": b"lsm/path_chmod\0"}
    swapped = re.sub(b"|".join(swap), lambda found: swap[found[0]], program)
    assert "a forbidden chmod was not refused" in bulkhead("doctor", program=altered(program, swapped)).stdout


def test_doctor_names_an_unknown_hook(node):
    node.clear()
    result = bulkhead("doctor", program=altered(b"path_chroot mmap_addr", b"path_chrooT mmap_addr"))
    assert "pass their self-test" in result.stdout and "may go unchecked: path_chroot\n" in result.stdout


def set_flags(path):
    no_dump = 0x80
    syscall(469, AT_FDCWD, bytes(path), struct.pack("QIIII", no_dump, 0, 0, 0, 0), 24, 0)


def flags_of(path):
    with open(path) as file:
        return fcntl.ioctl(file, 0x80086601, bytes(8))


@pytest.mark.core
def test_file_setattr_needs_write_rights(agent, p):
    expected = ["EACCES", "ok"] if LINUX >= (6, 17) else ["ENOSYS"] * 2
    before = flags_of(TOOLS / "file")
    assert [attempt(p, set_flags, path) for path in (TOOLS / "file", P1 / "file")] == expected
    assert flags_of(TOOLS / "file") == before
    assert attempt(None, set_flags, TOOLS / "file") == expected[1]


@pytest.mark.core
def test_times_can_be_set_beneath_a_mount_in_ones_own_root(agent, p, mounts):
    sh(f"install -d -o {USER} {UNDECLARED}/elsewhere")
    mounts(f"-t tmpfs -o uid={USER} inner", P1 / "mounted")
    agent.settle()
    paths = P1 / "mounted", UNDECLARED / "elsewhere"
    assert [attempt(p, os.utime, path, (1, 1)) for path in paths] == ["ok", "EACCES"]
    assert agent.summary()[-1] == ("undeclared", "utimes", f"{UNDECLARED}/elsewhere")


@pytest.mark.core
def test_anothers_mount_namespace_is_out_of_reach(agent, p):
    """By the ioctl that steps through them, and by its file handle. Older kernels have neither."""
    made, done = os.pipe(), os.pipe()

    def hold():
        checked(libc.unshare(NEW_USER | NEW_MOUNTS))
        handle, empty_path = ctypes.create_string_buffer(struct.pack("I", 128), 136), 0x1000
        own = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        libc.name_to_handle_at(own, b"", handle, ctypes.create_string_buffer(8), empty_path)
        os.write(made[1], handle.raw)
        os.read(done[0], 1)

    finish = start_child(hold)
    handle = os.read(made[0], 136)

    def step():
        fcntl.ioctl(os.open("/proc/self/ns/mnt", os.O_RDONLY), 0x8010b70b, bytearray(16))

    def by_handle():
        checked(libc.open_by_handle_at(os.open("/proc/self/ns/mnt", os.O_RDONLY), handle, os.O_RDONLY))

    free, bound = (child(lambda: (outcome(step), outcome(by_handle)), cgroup, None) for cgroup in (None, p))
    os.write(done[1], b"x")
    finish()
    assert bound[0] == "EACCES" and (free[0] == "ok") == (LINUX >= (6, 12))
    assert bound[1] != "ok" and (free[1] == "ok") == (LINUX >= (6, 18))
    assert LINUX < (6, 18) or bound[1] == "EPERM"


def test_a_self_test_removes_only_the_cgroups_of_those_that_have_ended(node):
    node.clear()
    running, ended = (CGROUPS / f"bulkhead-self-test-{name}" for name in ("running", "ended"))
    os.makedirs(ended / "bulkhead-foreign")
    os.mkdir(running)
    lock = os.open(running, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "pass their self-test" in bulkhead("doctor").stdout
    assert (running.exists(), ended.exists()) == (True, False)
    os.close(lock)
    os.rmdir(running)
