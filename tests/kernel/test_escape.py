"""Rule 6. The project `wide` is granted /sys, /proc, /dev and /run, so no other rule is in the way."""

import contextlib
import fcntl
import os
import signal
import struct
import termios

import pytest

import filesystems
from harness import (CGROUPS, NEW_CGROUPS, NEW_MOUNTS, NEW_USER, PINS, SYS_BPF, SYS_PTRACE, USER, WORK, attempt, become,
                     checked, child, libc, new_cgroup, outcome, read, sh, start_child, syscall, write)
from operations import AT_FDCWD, through_io_uring
from site_layout import P1, Q1, SCRATCH, SECRET


@pytest.fixture
def wide(agent):
    return new_cgroup(project="wide")


def own_namespaces():
    checked(libc.unshare(NEW_USER | NEW_MOUNTS | NEW_CGROUPS))
    for name, text in ("setgroups", "deny"), ("uid_map", f"0 {USER} 1"), ("gid_map", f"0 {USER} 1"):
        write(f"/proc/self/{name}", text)


@pytest.fixture(params=["uid 0", "user namespace"])
def adversary(request):
    """Gives its uid, and a function that makes a call as it."""
    user = 0 if request.param == "uid 0" else USER

    def call(cgroup, action, *arguments):
        def act():
            if user:
                own_namespaces()
            return outcome(action, *arguments)

        return child(act, cgroup, user)

    return user, call


@contextlib.contextmanager
def process_in(cgroup, user=USER):
    """A process that has Q's secret open as descriptor 99, and works in Q's root."""
    ready, tell = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(SECRET, os.O_RDONLY), 99)
        os.chdir(Q1)
        become(cgroup, user)
        os.write(tell, b".")
        signal.pause()
    os.read(ready, 1)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def clone_into(cgroup):
    target = os.open(f"{CGROUPS}{cgroup}", os.O_PATH)
    pid = syscall(435, struct.pack("11Q", 1 << 33, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0, target), 88)
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def test_cannot_leave_its_cgroup(agent, adversary):
    user, call = adversary
    top = new_cgroup()
    bound, free, outside = new_cgroup(top, "wide"), new_cgroup(top), new_cgroup(top)
    sh(f"chown -R {user} {CGROUPS}{top}")
    calls = [(write, f"{CGROUPS}{outside}/cgroup.procs", "0"), (clone_into, outside),
             (os.mkdir, f"{CGROUPS}{top}/made")]
    assert [call(bound, *each) for each in calls] == ["EACCES", "EPERM", "EACCES"]
    assert not os.path.exists(f"{CGROUPS}{top}/made")
    assert [call(free, *each) for each in calls] == ["ok"] * 3
    assert [reason for reason, _, _ in agent.summary()] == ["escape"] * 3


def bind_mount():
    checked(libc.mount(b"/data/sessions", bytes(SCRATCH), None, 4096 | 16384, None))


def new_filesystem():
    context = syscall(430, b"tmpfs", 0)
    syscall(431, context, 6, 0, 0, 0)


def move_clone():
    syscall(429, syscall(428, AT_FDCWD, b"/data/sessions", 0x8001), b"", AT_FDCWD, bytes(SCRATCH), 4)


@pytest.mark.parametrize("action", [bind_mount, new_filesystem, move_clone])
def test_cannot_mount(agent, wide, action):
    def act():
        own_namespaces()
        before = read("/proc/self/mountinfo")
        return outcome(action), read("/proc/self/mountinfo") == before

    assert child(act, wide) == ("EPERM", True)
    assert child(act)[0] == "ok"
    assert agent.summary() == [("escape", "mount", None)]


def test_a_detached_copy_of_a_mount_hides_nothing(agent, wide):
    def act():
        own_namespaces()
        tree = syscall(428, AT_FDCWD, b"/data/sessions", 0x8001)
        return outcome(lambda: os.open("q1/secret", os.O_RDONLY, dir_fd=tree))

    assert (child(act, wide), child(act)) == ("ENOENT", "ok")
    assert [reason for reason, _, _ in agent.summary()] == ["cross_project"]


def reach_into(pid):
    def steal():
        return syscall(438, os.pidfd_open(pid), 99, 0)

    return [outcome(read, f"/proc/{pid}/{name}") for name in (f"root{SECRET}", "cwd/secret", "fd/99", "environ")] + [
        outcome(open, f"/proc/{pid}/mem"), outcome(steal), outcome(syscall, SYS_PTRACE, 0x4206, pid, 0, 0)]


@pytest.mark.parametrize("user", [0, USER])
def test_cannot_reach_q_through_a_process_of_the_same_uid(agent, wide, q, user):
    write("/proc/sys/kernel/yama/ptrace_scope", "0")
    with process_in(q, user) as pid:
        assert child(lambda: reach_into(pid), wide, user) == ["EACCES"] * 3 + ["ENOENT"] * 2 + ["EPERM"] * 2
        assert child(lambda: reach_into(pid), None, user) == ["ok"] * 7
    assert agent.summary() == [("escape", "ptrace", None)] * 5


def test_cannot_reach_q_through_an_unconfined_process_which_proc_shows(agent, wide):
    write("/proc/sys/kernel/yama/ptrace_scope", "0")
    with process_in(None) as pid:
        assert child(lambda: reach_into(pid), wide) == ["EACCES"] * 5 + ["EPERM"] * 2
        assert child(lambda: reach_into(pid)) == ["ok"] * 7
    assert agent.summary() == [("escape", "ptrace", None)] * 7


def test_a_user_namespace_reaches_no_q_process(agent, wide, q):
    def act():
        own_namespaces()
        return reach_into(pid)

    with process_in(q) as pid:
        assert child(act, wide) == ["EACCES"] * 3 + ["ENOENT"] * 2 + ["EPERM"] * 2


def test_traces_a_process_with_the_same_rights(agent, wide):
    write("/proc/sys/kernel/yama/ptrace_scope", "0")
    with process_in(new_cgroup(project="wide")) as pid:
        assert attempt(wide, syscall, SYS_PTRACE, 0x4206, pid, 0, 0) == "ok"


def test_cannot_touch_the_agent(agent, wide):
    pinned = f"{PINS}/bindings".encode()
    name = libc.strdup
    name.restype = libc.syscall.restype
    calls = [(syscall, SYS_BPF, 7, struct.pack("QII", name(pinned), 0, 0), 16),
             (os.chmod, pinned, 0o600), (os.utime, "/run/bulkhead/agent.sock"),
             (open, agent.config / "projects/P.yaml", "a"), (os.kill, agent.process.pid, signal.SIGCONT)]
    assert [attempt(wide, *call, user=0) for call in calls] == ["EPERM", "EACCES", "EACCES", "EACCES", "EPERM"]
    assert [attempt(None, *call, user=0) for call in calls] == ["ok"] * 5
    assert attempt(wide, os.rename, agent.config, WORK / "moved", user=0) == "EACCES"
    assert agent.config.exists()


def test_cannot_make_or_open_a_block_device(agent, wide):
    filesystems.mounted("ext4")
    make = (os.mknod, SCRATCH / "device", 0o60600, os.makedev(7, 0))
    assert attempt(wide, *make, user=None) == "EACCES"
    assert attempt(None, *make, user=None) == "ok"
    os.unlink(SCRATCH / "device")
    assert (attempt(wide, open, "/dev/loop0", user=0), attempt(None, open, "/dev/loop0", user=0)) == ("EACCES", "ok")
    assert agent.summary() == [("escape", "mknod", f"{SCRATCH}/device"), ("escape", "open", "/dev/loop0")]


def test_cannot_type_into_its_terminal(agent, p):
    def type_in():
        os.setsid()
        _, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        result = outcome(fcntl.ioctl, terminal, termios.TIOCSTI, b"\n")
        return result, struct.unpack("i", fcntl.ioctl(terminal, termios.FIONREAD, b"1234"))[0]

    if os.path.exists("/proc/sys/dev/tty/legacy_tiocsti"):
        write("/proc/sys/dev/tty/legacy_tiocsti", "1")
    assert (child(type_in, p), child(type_in)) == (("EACCES", 0), ("ok", 1))


def test_opens_only_its_own_terminals(agent, p):
    master, terminal = os.openpty()
    name = os.ttyname(terminal)
    os.close(terminal)
    os.chown(name, USER, USER)
    assert (attempt(p, os.open, name, os.O_RDWR), attempt(None, os.open, name, os.O_RDWR)) == ("EACCES", "ok")
    assert attempt(p, lambda: os.open(os.ttyname(os.openpty()[1]), os.O_RDWR)) == "ok"
    os.close(master)


def test_io_uring_cannot_borrow_credentials(agent, p):
    def call():
        through_io_uring(18, P1 / "file", personality=True)

    assert (attempt(p, call), attempt(None, call)) == ("EPERM", "ok")


def test_cannot_trace_a_child_with_other_rights(agent, p, q):
    def trace_child_in(cgroup, own):
        go, tell = os.pipe()
        wait = start_child(lambda: (os.read(go, 1), outcome(syscall, SYS_PTRACE, 0, 0, 0, 0))[1], cgroup)
        become(own)
        os.write(tell, b".")
        return wait()

    assert child(lambda: trace_child_in(q, p), user=None) == "EPERM"
    assert child(lambda: trace_child_in(p, p), user=None) == "ok"
