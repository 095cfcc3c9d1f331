"""The kernel's verdicts against the C++ decision's, on random trees, policies and operations.

DIFFERENTIAL=SEED,WORLDS,OPERATIONS_PER_WORLD chooses another run.
"""

import collections
import contextlib
import ctypes
import errno
import json
import mmap
import os
import random
import subprocess
from pathlib import Path

import filesystems
from harness import BUILD, BULKHEAD, USER, child, new_cgroup, outcome, read, syscall
from operations import AT_FDCWD
from site_layout import FILESYSTEMS
from worlds import NAMES, World, within

SEED, WORLDS, STEPS = map(int, os.environ.get("DIFFERENTIAL", "1,14,700").split(","))
ACTIONS = "inspect read write execute create symlink remove link rename exchange".split()  # policy::Action


def opening(flags):
    return lambda path: os.close(os.open(path, flags, 0o755))


def map_executable(path):
    fd = os.open(path, os.O_RDONLY)
    try:
        syscall(11, syscall(9, 0, 1, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, fd, 0), 1)
    finally:
        os.close(fd)


def exchange(one, other):
    syscall(316, AT_FDCWD, one.encode(), AT_FDCWD, other.encode(), 2)


ANY, LEAF = ("file", "directory", "symlink"), ("file", "symlink")
# The action, the call, and what its path may be. Calls that make a name also say what they make.
CALLS = [("inspect", os.lstat, ANY), ("read", opening(os.O_RDONLY), ANY[:2]),
         ("write", opening(os.O_WRONLY), ["file"]), ("write", lambda path: os.truncate(path, 3), ["file"]),
         ("write", lambda path: os.chmod(path, 0o755), ANY[:2]), ("write", os.utime, ANY[:2]),
         ("execute", map_executable, ["file"]), ("remove", os.unlink, LEAF), ("remove", os.rmdir, ["directory"]),
         ("create", opening(os.O_CREAT | os.O_WRONLY), [None], "file"), ("create", os.mkdir, [None], "directory"),
         ("symlink", lambda path: os.symlink("nowhere", path), [None], "symlink"),
         ("link", os.link, ["file"]), ("rename", os.rename, ANY), ("exchange", exchange, ANY)]


class Walk:
    """Makes only calls that would succeed unconfined, so it keeps a model of the whole tree."""

    def __init__(self, world, seen_at, can_exchange):
        self.world, self.seen_at, self.can_exchange = world, seen_at, can_exchange
        self.nodes, self.random = world.nodes, world.random
        self.inodes = {}

    def subtree(self, top):
        return [path for path in self.nodes if within(path, top)]

    def fits(self, action, call, path, target):
        if action in ("remove", "rename", "exchange") and not path:
            return False
        if call is os.rmdir:
            return len(self.subtree(path)) == 1
        if target is None:
            return action not in ("create", "symlink") or len(self.nodes) < 120
        if within(target, path) or within(path, target):
            return False
        if action == "link":
            return target not in self.nodes and len(self.nodes) < 120
        if self.inodes.get(path, path) is self.inodes.get(target):  # two links of one file: the kernel does nothing
            return False
        if action == "exchange":
            return self.can_exchange and target in self.nodes
        return target not in self.nodes or (self.nodes[path] in LEAF and self.nodes[target] in LEAF)

    def apply(self, action, made, path, target):
        if made:
            self.nodes[path] = made[0]
        elif action == "remove":
            del self.nodes[path]
            self.inodes.pop(path, None)
        elif action == "link":
            self.nodes[target], self.inodes[target] = "file", self.inodes.setdefault(path, object())
        elif target is not None:
            moves = [(path, target), (target, path)][:1 + (action == "exchange")]
            renamed = {old: to + old[len(source):] for source, to in moves for old in self.subtree(source)}
            for table in self.nodes, self.inodes:
                moved = {new: table.pop(old) for old, new in renamed.items() if old in table}
                table.pop(target, None)
                table.update(moved)

    def run(self, oracle):
        tally = collections.Counter()
        while tally.total() < STEPS:
            action, call, kinds, *made = self.random.choice(CALLS)
            path = self.world.some_path()
            target = self.world.some_path() if action in ACTIONS[7:] else None
            if made or (target in self.nodes and action != "exchange" and self.random.random() < 0.7):
                parent = path if made else target
                if self.nodes.get(parent) != "directory" or parent.count("/") > 20:
                    continue
                name = f"{parent}/{self.random.choice(NAMES)}"
                path, target = (name, None) if made else (path, name)
            if self.nodes.get(path) not in kinds or not self.fits(action, call, path, target):
                continue
            paths = [path] if target is None else [path, target]
            declared = [each.encode() for each in self.world.absolute(paths)]
            expected = errno.errorcode.get(oracle.oracle_decide(ACTIONS.index(action), declared[0], declared[-1]), "ok")
            actual = outcome(call, *(self.seen_at + each for each in paths))
            assert actual == expected, f"{action} {paths}: {actual}, not {expected}; {vars(self.world)}"
            tally[expected] += 1
            if expected == "ok":
                self.apply(action, made, path, target)
        return tally


@contextlib.contextmanager
def sandbox(project, policy_files):
    """The cgroup that nested launchers end up in."""
    command = []
    for file in policy_files:
        command += [BULKHEAD, "run", "--layers", "bpf", "--policy", file, "--project", project, "--"]
    if not command:
        yield new_cgroup(project=project)
        return
    with subprocess.Popen([*command, "sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          user=USER, cwd="/") as process:
        assert process.stdout.readline() == b"\n"
        yield read(f"/proc/{process.pid}/cgroup").strip()[3:]


def test_the_kernel_agrees_with_the_decision(node, mounts):
    kinds = [FILESYSTEMS[index % len(FILESYSTEMS)] for index in range(WORLDS)]
    worlds = [World(random.Random(f"{SEED}-{index}"), f"{filesystems.mounted(kind)}/world-{index}")
              for index, kind in enumerate(kinds)]
    projects = {}
    for index, world in enumerate(worlds):
        child(world.build)
        projects[f"P{index}"] = {"roots": world.absolute(world.own), "filesystem_policy": world.rules,
                                 "members": {"users": [USER]}}
        projects[f"Q{index}"] = {"roots": world.absolute(world.foreign)}
    agent = node.use(projects, {"partitioned": [path for each in worlds for path in each.absolute(each.partitions)]})
    oracle = ctypes.CDLL(BUILD / "tests/liboracle.so")
    oracle.oracle_load.restype = ctypes.c_bool

    tally = collections.Counter()
    for index, world in enumerate(worlds):
        files = [f"/etc/world-{index}-{level}.yaml" for level in range(len(world.sandboxes))]
        for file, rules in zip(files, world.sandboxes):
            Path(file).write_text(json.dumps({"filesystem_policy": rules}))
        seen_at = world.top
        if index % 2:
            seen_at = f"/mnt/world-{index}"
            mounts(f"--bind {world.top}", seen_at)
        with sandbox(f"P{index}", files) as cgroup:
            assert oracle.oracle_load(bytes(agent.config), f"P{index}".encode(), " ".join(files).encode())
            tally += child(lambda: Walk(world, seen_at, kinds[index] not in ("nfs", "fuse")).run(oracle), cgroup)
    print(f"seed {SEED}: {tally.total()} operations, {dict(tally)}")
    assert set(tally) == {"ok", "EACCES", "ENOENT", "EXDEV"}
    assert agent.total("bulkhead_denials_total") == tally.total() - tally["ok"]
    node.clear()
