"""The kernel's verdicts against the C++ decision's, on random trees, policies and operations.

DIFFERENTIAL=SEED,WORLDS,OPERATIONS_PER_WORLD,REPEATS chooses a long run, during which a neighbour makes a commotion.
A world on NFS or FUSE then gets an eighth of the operations. walk.cpp says what is repeated.
"""

import collections
import contextlib
import ctypes
import errno
import json
import os

import boxes
import filesystems
from commotion import commotion
from harness import BUILD, sh
from site_layout import FILESYSTEMS
from workloads import FEATURES, make_world, put_in_force, workload
from worlds import NAMES

IS_LONG = "DIFFERENTIAL" in os.environ
SEED, WORLDS, STEPS, REPEATS = map(int, os.environ.get("DIFFERENTIAL", "1,14,1000,2").split(","))
KINDS = [FILESYSTEMS[index % len(FILESYSTEMS)] for index in range(WORLDS)]


def walk_all(agent, worlds):
    library = ctypes.CDLL(BUILD / "tests/libwalk.so")

    def walk(index):
        counts = (ctypes.c_int * 256)()
        is_local = worlds[index].filesystem not in ("nfs", "fuse", "ceph")
        if IS_LONG:
            os.sched_setaffinity(0, {0})
        if point := worlds[index].container:
            boxes.enter()
            boxes.WAYS[index % len(boxes.WAYS)](worlds[index].top, point)
            library.walk_enter(point.encode())
        status = library.walk_run(SEED * WORLDS + index, STEPS // (8 if IS_LONG and not is_local else 1), REPEATS,
                                  is_local, counts)
        assert status == 0, vars(worlds[index])
        return collections.Counter({errno.errorcode.get(code, "ok"): n for code, n in enumerate(counts) if n})

    for thread in set(map(int, os.listdir(f"/proc/{agent.process.pid}/task"))) - {agent.process.pid} if IS_LONG else ():
        with contextlib.suppress(ProcessLookupError):  # recording the denials would take half of the time
            os.sched_setaffinity(thread, {0})
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    tally = collections.Counter()
    tops = [filesystems.mounted(kind) for kind in KINDS]
    with commotion(tops, pause=20) if IS_LONG else contextlib.nullcontext({}) as done:
        for index, world in enumerate(worlds):
            with workload(world, f"P{index}") as running:
                description = {"config": str(agent.config), "project": f"P{index}", "policies": running.policies,
                               "mounts": world.has_mounts, "grants": world.grants, "top": world.seen_at, "names": NAMES}
                assert library.walk_load(json.dumps(description).encode()) == 0
                tally += running.run(lambda: walk(index), before=library.walk_scan)
    print(f"seed {SEED}: {tally.total()} operations, {dict(tally)}, beside {dict(done)}")
    assert set(tally) == {"ok", "EACCES", "ENOENT", "EXDEV"}
    assert agent.total("bulkhead_denials_total") == tally.total() - tally["ok"]


def test_the_kernel_agrees_with_the_decision(node, mounts):
    worlds = [make_world(f"{SEED}-{index}", kind) for index, kind in enumerate(KINDS)]
    agent = put_in_force(node, worlds)
    for index, world in list(enumerate(worlds))[1::2]:
        world.seen_at = f"/mnt/world-{index}"
        mounts(f"--bind {world.top}", world.seen_at)
    walk_all(agent, worlds)
    node.clear()


def test_it_agrees_with_views_grants_and_private_directories(node):
    worlds = [make_world(f"{SEED}-{index}-more", kind, FEATURES[index % len(FEATURES)])
              for index, kind in enumerate(KINDS)]
    walk_all(put_in_force(node, worlds), worlds)
    node.clear()


def test_it_agrees_with_patterns(node):
    features = [[], [], *FEATURES]
    worlds = [make_world(f"{SEED}-{index}-patterns", kind, [*features[(index + index // 7) % 7], "patterns"])
              for index, kind in enumerate(KINDS)]
    walk_all(put_in_force(node, worlds), worlds)
    node.clear()


def test_it_agrees_with_shares_and_in_ownership_mode(node):
    features = [["shares"], ["shares", "ownership"], ["shares", "patterns"], ["ownership", "patterns"],
                ["shares", "grants"]]
    worlds = [make_world(f"{SEED}-{index}-shares", kind, features[index % len(features)])
              for index, kind in enumerate(KINDS[:WORLDS // 2])]
    walk_all(put_in_force(node, worlds), worlds)
    node.clear()


def test_it_agrees_inside_containers(node):
    features = [[], ["patterns"], ["grants"], ["shares"], ["ownership"], ["shares", "patterns"]]
    worlds = [make_world(f"{SEED}-{index}-container", kind, [*features[index % len(features)], "container"])
              for index, kind in enumerate(KINDS[:WORLDS // 2])]
    try:
        walk_all(put_in_force(node, worlds), worlds)
    finally:  # by their source, since the walk moves them
        sh("while grep -q '^part ' /proc/mounts; do umount -l part; done")
    node.clear()
