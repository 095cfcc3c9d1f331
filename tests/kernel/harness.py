"""Drives the real agent, and runs code in processes that it confines."""

import collections
import ctypes
import errno
import itertools
import json
import os
import pickle
import re
import socket
import subprocess
import time
import traceback
import zlib
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BULKHEAD_BUILD", REPOSITORY / "build"))
BULKHEAD = "/usr/local/bin/bulkhead"  # a copy that any user and any sandbox can execute
BULKHEADD = f"{BULKHEAD}d"
PINS = "/sys/fs/bpf/bulkhead/2"
CGROUPS = Path("/sys/fs/cgroup")
WORK = Path("/run/test")
USER = 1000
NEW_USER, NEW_MOUNTS, NEW_CGROUPS = 0x10000000, 0x20000, 0x2000000  # flags of unshare
# The system calls whose numbers differ. Later ones are the same everywhere.
SYS_MMAP, SYS_MPROTECT, SYS_RENAMEAT2, SYS_BPF, SYS_PTRACE, SYS_PIVOT_ROOT = {
    "x86_64": (9, 10, 316, 321, 101, 155), "aarch64": (222, 226, 276, 280, 117, 41)}[os.uname().machine]
LINUX = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def seed_of_decisions():
    """New worlds for each change to a decision, and the same ones for any other change."""
    in_kernel, in_cpp = (sorted(REPOSITORY.glob(pattern)) for pattern in ("bpf/*.h", "policy/decision/*.cpp"))
    assert in_kernel and in_cpp, "a decision has moved, so its changes would draw no new worlds"
    return zlib.crc32(b"".join(source.read_bytes() for source in in_kernel + in_cpp))


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number, *arguments):
    return checked(libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def bulkhead(*arguments, user=None, program=BULKHEAD, **options):
    identity = {} if user is None else {"user": user, "group": user, "extra_groups": []}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": "/", **identity, **options}
    return subprocess.run([program, *map(str, arguments)], text=True, **options)


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def eventually(condition):
    """Waits for what another process does. The limit only ends a test that has failed."""
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def outcome(action, *arguments):
    """"ok", or the name of the errno."""
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text="changed"):
    with open(path, "w") as file:
        file.write(text)


def drop_capabilities():
    checked(libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()))


def become(cgroup=None, user=USER):
    """user=0 keeps uid 0 without capabilities, and user=None keeps those too."""
    if cgroup:
        write(f"{CGROUPS}{cgroup}/cgroup.procs", "0")
    if user:
        os.setgroups([])
        os.setresgid(user, user, user)
        os.setresuid(user, user, user)
        libc.prctl(4, 1)  # PR_SET_DUMPABLE, as after an exec
    elif user == 0:
        drop_capabilities()


def start_child(action, cgroup=None, user=USER):
    """Forks. Returns a function that waits for the child and gives what `action` returned."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            become(cgroup, user)
            result = (True, action())
        except BaseException:
            result = (False, traceback.format_exc())
        with open(writer, "wb") as pipe:
            pickle.dump(result, pipe)
        os._exit(0)
    os.close(writer)

    def finish():
        with open(reader, "rb") as pipe:
            worked, value = pickle.load(pipe)
        os.waitpid(pid, 0)
        assert worked, value
        return value

    return finish


def child(action, cgroup=None, user=USER):
    return start_child(action, cgroup, user)()


def attempt(cgroup, action, *arguments, user=USER):
    return child(lambda: outcome(action, *arguments), cgroup, user)


CGROUP_NUMBERS = itertools.count()


def new_cgroup(parent="", project=None):
    path = f"{parent}/test-{next(CGROUP_NUMBERS)}"
    os.mkdir(f"{CGROUPS}{path}")
    if project:
        succeeds(bulkhead("bind", "--project", project, path))
    return path


def remove_cgroups():
    """Returns whether none was in use."""
    return all(outcome(os.rmdir, path) in ("ok", "ENOENT")
               for path, _, _ in list(os.walk(CGROUPS, topdown=False))[:-1])


def write_config(directory, projects, settings=None):
    (directory / "projects").mkdir(parents=True, exist_ok=True)
    for name, project in projects.items():
        (directory / "projects" / f"{name}.yaml").write_text(json.dumps({"name": name, **project}, default=str))
    (directory / "agent.yaml").write_text(json.dumps({"version": 1, **(settings or {})}, default=str))


def get(path, port=9464):
    """The status and the body."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = connection.makefile().read().partition("\n\n")
    return int(head.split()[1]), body


def stored(*flags, **options):
    return [json.loads(line) for line in succeeds(bulkhead("denials", "--json", *flags, **options)).splitlines()]


class Agent:
    def __init__(self, config, program=BULKHEAD):
        self.config = config
        self.state = WORK / f"{config.name}-state"
        self.log = WORK / f"{config.name}-denials.log"
        self.errors = WORK / f"{config.name}-stderr.log"
        self.seen = 0
        self.start(program=program)

    def start(self, wrapper=(), program=BULKHEAD):
        with open(self.log, "a") as log, open(self.errors, "w") as errors:
            self.process = subprocess.Popen([*wrapper, program, "agent", "--config", self.config,
                                             "--state-dir", self.state], stdout=log, stderr=errors)
        eventually(lambda: self.process.poll() is not None or "bulkhead: enforcing" in self.errors.read_text())
        assert self.process.poll() is None, self.errors.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def detach(self):
        succeeds(bulkhead("detach"))
        self.process.wait()

    def settle(self):
        """The agent follows a mount before it answers anyone."""
        succeeds(bulkhead("status"))

    def metrics(self):
        """Maps (name, label values...) to a value."""
        samples = re.findall(r"^((?:bulkhead|cross_project)\w+)(\S*) (\S+)$", get("/metrics")[1], re.M)
        series = {(name, *re.findall(r'="([^"]*)"', labels)): int(float(value)) for name, labels, value in samples}
        assert len(series) == len(samples), "a series appears twice"
        return collections.Counter(series)

    def counters(self):
        """Without the gauges, which change whenever the agent follows a mount."""
        return collections.Counter({key: value for key, value in self.metrics().items() if key[0].endswith("_total")})

    def total(self, name):
        return sum(value for key, value in self.metrics().items() if key[0] == name)

    def denials(self):
        """The lines since the last call. A test must take the cross-project ones that it causes."""
        metrics = self.metrics()
        counted = sum(value for key, value in metrics.items() if key[0].endswith(("denials_total", "audited_total")))
        expected = counted - sum(metrics["bulkhead_lost_total", stage] for stage in ("ring_buffer", "ring_share"))
        eventually(lambda: self.log.read_bytes().count(b"\n") >= expected)
        lines = self.log.read_bytes().splitlines()
        assert len(lines) == expected, "the log and the counters disagree"
        lines, self.seen = lines[self.seen:], len(lines)
        return [json.loads(line) for line in lines]

    def summary(self):
        return [(denial["reason"], denial["operation"], denial["path"]) for denial in self.denials()]

    def check_no_surprise(self):
        paths = [denial["path"] for denial in self.denials() if denial["reason"] == "cross_project"]
        assert not paths, f"unexpected cross-project denials: {paths}"
