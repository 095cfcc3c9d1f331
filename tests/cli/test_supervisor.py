"""What the supervisor must get right as it makes calls for a workload, and the ways around it."""

import contextlib
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest


def supervisor_of(checkout):
    [pid] = [int(each.name) for each in Path("/proc").glob("[0-9]*") if is_supervisor(each, checkout)]
    return pid


def is_supervisor(process, checkout):
    try:
        return ((process / "comm").read_text() == "bulkhead-super\n"
                and str(checkout.policy) in (process / "cmdline").read_text())
    except OSError:
        return False


def test_an_edit_outside_shows_at_once_and_wakes_a_watcher(checkout):
    with checkout.running() as call:
        assert call("watcher = c(libc.inotify_init()); c(libc.inotify_add_watch(watcher, b'.', 8))") == "ok"
        checkout.sh("echo new > file")
        assert call("assert b'file' in os.read(watcher, 99) and open('file').read() == 'new\\n'") == "ok"
        checkout.sh("mkdir .env.d")
        assert call("c(libc.inotify_add_watch(watcher, b'.env.d', 8))") == "EACCES"


def test_locks_mappings_and_hard_links_are_shared_with_outside(checkout):
    locks = ["fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)", "fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB)"]
    with checkout.running() as call:
        assert call(f"f = open('file', 'r+'); {'; '.join(locks)}; m = mmap.mmap(f.fileno(), 1); m[0] = 55") == "ok"
        assert call("os.link('file', 'same')") == "ok"
        outside = checkout.calls(["f = open('same', 'r+'); assert f.read(1) == '7'", *locks], confined=False)
        assert list(outside.values()) == ["ok", "EAGAIN", "EAGAIN"]


def test_a_program_meets_its_own_descriptors_umask_and_root(checkout):
    assert checkout.works("""
        echo piped | cat /dev/stdin; cat <(echo sub) /proc/self/comm /proc/thread-self/comm
        (umask 027; touch f; mkdir d)
        stat -c %a f d; exec 3< file; rm file; cat /dev/fd/3; mkfifo p; cat p & echo fifo > p; wait
        cp /bin/echo e; ./e ran; echo jail > d/f
        unshare -Ur python3 -Sc 'import os; os.chroot("d"); print(open("/../f").read())'
    """).split() == ["piped", "sub", "cat", "cat", "640", "750", "1", "fifo", "ran", "jail"]


def test_dev_tty_is_the_workloads_terminal(checkout):
    leader, follower = pty.openpty()
    os.fchown(follower, checkout.options.get("user", -1), -1)
    os.write(leader, b"typed\n")
    result = checkout.execute("setsid", "-cw", checkout.program, "run", "--policy", checkout.policy, "--",
                              "sh", "-c", "head -1 < /dev/tty; setsid -w sh -c ': < /dev/tty'", stdin=follower)
    assert result.stdout == "typed\n" and "No such device" in result.stderr
    os.close(leader)


def test_a_signal_interrupts_a_call_that_waits(checkout):
    code = """import signal; os.mkfifo('p'); signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(0, 0.05, 0.05)
fd = libc.open(b'p', os.O_RDONLY); signal.setitimer(0, 0); c(fd)"""
    assert checkout.calls([code]) == {code: "EINTR"}


def test_a_file_that_is_passed_in_can_be_opened_again_but_no_wider(checkout):
    with open(checkout.work / ".env") as file:
        result = checkout.run("sh", "-c", "cat /dev/stdin; echo x > /dev/stdin", stdin=file)
    assert result.stdout == "SECRET\n" and "Permission denied" in result.stderr


RACE = """
import threading
name = ctypes.create_string_buffer(b"file", 16)
def swap():
    for _ in iter(lambda: name, None):
        for text in {texts}:
            ctypes.memmove(name, text, 12)
        os.symlink(".env", "new"); os.rename("new", "link"); os.symlink("file", "new"); os.rename("new", "link")
threading.Thread(target=swap, daemon=True).start()
sys.setswitchinterval(1e-5)
for _ in range(5000):
    fd = libc.open(name, {flags})
    if fd >= 0 and os.fstat(fd).st_ino == os.stat({target!r}).st_ino:
        raise OSError(errno.EPERM, "got it")
    libc.close(fd)
"""


@pytest.mark.parametrize("texts, flags, target", [
    ([b"file", b"link", b".env"], "os.O_RDONLY", ".env"), ([b"/dev/null", b".git/config"], "os.O_RDWR", ".git/config")])
def test_changing_a_path_during_the_call_gains_nothing(checkout, texts, flags, target):
    code = RACE.format(texts=[text.ljust(12, b"\0") for text in texts], flags=flags, target=target)
    assert (checkout.calls([code]), checkout.sh("rm -f new"), checkout.calls([code], confined=False)) == (
        {code: "ok"}, "", {code: "EPERM"})


@pytest.mark.parametrize("turn", [
    pytest.param("os.close(os.open('file', os.O_WRONLY)); libc.execv(b'file', (ctypes.c_char_p * 2)(b'file')); "
                 "c(0 if ctypes.get_errno() == errno.ENOEXEC else -1)", id="not busy"),
    pytest.param("fd = os.open('file', os.O_RDONLY); fcntl.flock(fd, fcntl.LOCK_EX); os.close(fd); "
                 "fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB); fcntl.flock(other, fcntl.LOCK_UN)",
                 id="not locked")])
def test_a_file_that_the_workload_has_closed_is_closed(checkout, turn):
    checkout.sh("chmod +x file")
    with checkout.running() as call:
        for thread in os.listdir(f"/proc/{supervisor_of(checkout)}/task"):  # so that the workload gets ahead of it
            os.sched_setscheduler(int(thread), os.SCHED_IDLE, os.sched_param(0))
            os.sched_setaffinity(int(thread), [min(os.sched_getaffinity(0))])
        assert call("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); other = os.open('file', 0)") == "ok"
        assert call(f"for _ in range(200): {turn}") == "ok"


MOVER = """
import os, sys
moves = list(zip(sys.argv[1::2], sys.argv[2::2]))
print(flush=True)
while True:
    for old, new in moves + [(new, old) for old, new in reversed(moves)]:
        os.rename(old, new)
"""
# To where readlink(2) gives no path any more.
DESCEND = "for _ in range(17): os.makedirs('d' * 250, exist_ok=True); os.chdir('d' * 250)\n"
DEEP_MOVER = f"""
import os, time
{DESCEND}
os.mkdir('.envs'); open('.envs/key', 'w').close()
print(flush=True)
while True:
    os.mkdir('.envs/sub'); os.link('.envs/key', '.envs/sub/key'); time.sleep(0.0001)
    os.rename('.envs/sub/key', '.envs/out'); os.rename('.envs/sub', 'sub'); time.sleep(0.0001)
    os.unlink('.envs/out'); os.rmdir('sub')
"""
# A call finds the file denied or gone, or the supervisor cannot tell its path: docs/supervisor.md has both errors.
TAKER = """
for _ in range(10_000):
    if {call} >= 0:
        raise OSError(errno.EPERM, "got it")
    if ctypes.get_errno() not in (errno.EACCES, errno.ENOENT, errno.ESTALE, errno.ENAMETOOLONG):
        c(-1)
"""


@contextlib.contextmanager
def moving(checkout, *moves, program=MOVER):
    """Runs a program of the user's meanwhile. By default it makes each move and takes them back, over and over."""
    with subprocess.Popen(["python3", "-c", program, *moves], stdout=subprocess.PIPE, cwd=checkout.work,
                          **checkout.options) as mover:
        try:
            mover.stdout.readline()
            yield mover
        finally:
            mover.kill()


@pytest.mark.parametrize("attempt", ["libc.open(b'.envs/sub/key', os.O_RDONLY)",
                                     "libc.rename(b'.envs/sub/key', b'taken')"])
@pytest.mark.parametrize("moves", [
    pytest.param([".envs/sub", ".env.d"], id="between denied directories"),
    pytest.param([".envs/sub/key", ".envs/key", ".envs/sub", "sub"], id="out of a directory that then leaves")])
def test_a_file_that_is_always_denied_stays_so_while_its_user_renames(checkout, attempt, moves):
    code, make = TAKER.format(call=attempt), "mkdir -p .envs/sub; echo SECRET > .envs/sub/key"
    with checkout.running() as call:
        checkout.sh(make)
        with moving(checkout, *moves) as mover:
            assert (call(code), mover.poll()) == ("ok", None)
    assert (checkout.sh(make), checkout.calls([code], confined=False)) == ("", {code: "EPERM"})


def test_renames_carry_no_denied_file_past_a_rule_on_a_path_longer_than_a_page(checkout):
    code = TAKER.format(call="libc.open(b'.envs/sub/key', os.O_RDONLY)")
    with checkout.running() as call, moving(checkout, program=DEEP_MOVER) as mover:
        assert call(DESCEND + "open('one', 'w').close(); os.rename('one', 'two'); open('two')") == "ok"
        assert (call("open('.envs/key')"), call(code), mover.poll()) == ("EACCES", "ok", None)
        unconfined = DESCEND + f"while libc.open(b'.envs/sub/key', os.O_RDONLY) < 0: os.stat('/proc/{mover.pid}/cwd')"
        assert checkout.calls([unconfined], confined=False) == {unconfined: "ok"}


def test_an_allowed_file_stays_allowed_while_its_user_moves_a_directory_above_it(checkout):
    with checkout.running() as call:
        checkout.sh("mkdir -p x/y; touch x/y/one")
        assert call("os.chdir('x/y')") == "ok"
        with moving(checkout, "x", "z") as mover:
            code = "for _ in range(2000): open('one').close(); os.rename('one', 'two'); os.rename('two', 'one')"
            assert (call(code), mover.poll()) == ("ok", None)


def test_no_other_call_reaches_a_protected_file(checkout):
    checkout.sh("cp /bin/true .env.bin")
    checkout.refuses([
        "os.posix_spawn('.env.bin', ['x'], {})", "c(libc.access(b'.env', os.R_OK))",
        "os.open('.env', os.O_RDONLY | os.O_TRUNC)", "os.open('.git/config', 3)", "os.truncate('.env', 0)",
        "open(f'/proc/self/fd/{os.open(\".git/config\", os.O_RDONLY)}', 'a')", "open('/proc/self/cwd/a/../.env')",
        "os.fchmod(os.open('.git/config', os.O_RDONLY), 0o666)", "os.utime(os.open('.git/config', os.O_RDONLY))",
        "fcntl.ioctl(os.open('.git/config', os.O_RDONLY), 0x40086602, fcntl.ioctl(open('file'), 0x80086601, bytes(8)))",
        "socket.socket(socket.AF_UNIX).bind('.env.sock')"])
    checkout.refuses(["c(libc.syscall(437, -100, b'.env', bytes(24), 24))",
                      "c(libc.syscall(425, 1, ctypes.create_string_buffer(120)))"], "ENOSYS")  # openat2, io_uring


def test_a_mount_that_has_left_its_namespace_disguises_no_path(checkout):
    """Its paths start at its own top, so the checkout's tmp/.env would read as /tmp/.env."""
    checkout.sh("mkdir tmp; echo SECRET > tmp/.env")
    code = """ours, theirs = socket.socketpair()
if os.fork() == 0:
    c(libc.unshare(0x10020000)); socket.send_fds(theirs, [b'x'], [os.open('tmp', os.O_PATH)]); os._exit(0)
os.wait(); os.open('.env', os.O_RDONLY, dir_fd=socket.recv_fds(ours, 1, 1)[1][0])"""
    checkout.refuses([code])


def test_a_32_bit_call_meets_the_same_rules(checkout):
    checkout.sh(r"""cat > t.c <<'END'
        int main(int count, char **words) {
            static char path[99];
            int result = 5;
            __builtin_strcpy(path, words[1]);
            __asm__ volatile("int $0x80" : "+a"(result) : "b"(path), "c"(0) : "memory");
            return result < 0 ? -result : 0;
        }
END""")
    if os.uname().machine == "x86_64":  # other machines' 32-bit programs do not start
        checkout.sh("gcc -no-pie t.c; ./a.out .env")
        assert [checkout.run("./a.out", path).returncode for path in ("file", ".env")] == [0, 13]


def test_the_supervisor_is_out_of_reach(checkout):
    with checkout.running() as call:
        pid = supervisor_of(checkout)
        codes = [f"open('/proc/{pid}/mem', 'rb')", f"open('/proc/{pid}/mem', 'wb')",
                 f"open('/proc/{pid}/root/etc/passwd')",
                 f"os.open('environ', os.O_RDONLY, dir_fd=os.open('/proc/{pid}', os.O_PATH))"]
        assert [call(code) for code in codes] == ["EACCES"] * 4
        assert call(f"c(libc.ptrace(0x4206, {pid}, 0, 0))") == "EPERM"
        assert call("os.waitpid(-1, os.WNOHANG)") == "ECHILD"


def test_once_the_supervisor_is_dead_the_workload_has_lost_its_files(checkout):
    number = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    listen = (f"libc.prctl(38, 1, 0, 0, 0); allow = ctypes.c_uint64(0x7fff0000 << 32 | 6); "
              f"c(libc.syscall({number}, 1, 8, (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow))))")
    with checkout.running() as call:
        os.kill(supervisor_of(checkout), signal.SIGKILL)
        assert [call(code) for code in ("open('.env')", "open('.git/config', 'a')", "os.mkdir('d')", listen)] == [
            "ENOSYS", "ENOSYS", "ENOSYS", "EBUSY"]
    assert checkout.calls([listen], confined=False) == {listen: "ok"}


def test_the_supervisor_serves_what_the_command_leaves_running_and_then_ends(checkout):
    checkout.sh("mkfifo go done")
    checkout.works("(read line < go; cat file > done) > /dev/null 2>&1 &")
    supervisor = os.pidfd_open(supervisor_of(checkout))
    assert checkout.sh("echo > go; cat done") == "1\n"
    assert subprocess.run(["python3", "-Sc", "import select; select.select([0], [], [])"], stdin=supervisor,
                          timeout=120).returncode == 0
