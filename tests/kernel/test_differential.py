"""The kernel's verdicts against the C++ decision's, on random trees, policies and operations.

DIFFERENTIAL=SEED,WORLDS,OPERATIONS_PER_WORLD chooses another run.
"""

import collections
import contextlib
import ctypes
import errno
import json
import os
import random
import subprocess
from pathlib import Path

import filesystems
from harness import BUILD, BULKHEAD, USER, child, new_cgroup, read
from site_layout import FILESYSTEMS
from worlds import NAMES, World

SEED, WORLDS, STEPS = map(int, os.environ.get("DIFFERENTIAL", "1,14,1000").split(","))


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
    library = ctypes.CDLL(BUILD / "tests/libwalk.so")

    def walk(index, seen_at):
        counts = (ctypes.c_int * 256)()
        status = library.walk_run(seen_at.encode(), SEED * WORLDS + index, STEPS, kinds[index] not in ("nfs", "fuse"),
                                  counts)
        assert status == 0, vars(worlds[index])
        return collections.Counter({errno.errorcode.get(code, "ok"): n for code, n in enumerate(counts) if n})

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
            arguments = agent.config, f"P{index}", " ".join(files), world.top, " ".join(NAMES)
            assert library.walk_load(*map(os.fsencode, arguments)) == 0
            tally += child(lambda: walk(index, seen_at), cgroup)
    print(f"seed {SEED}: {tally.total()} operations, {dict(tally)}")
    assert set(tally) == {"ok", "EACCES", "ENOENT", "EXDEV"}
    assert agent.total("bulkhead_denials_total") == tally.total() - tally["ok"]
    node.clear()
