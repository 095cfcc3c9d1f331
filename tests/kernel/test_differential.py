"""The kernel's verdicts and the C++ decision's against a model of the manual, on random trees, policies and calls.

Each world is walked by its project's workload, and then by a subject of each other kind. Meanwhile a second process
moves through the walker's cgroup, and through one that is bound to each project in turn.

The seed follows from the commit that was built. DIFFERENTIAL=SEED,WORLDS,CALLS_PER_WORLD,PERIOD chooses a long run,
during which a neighbour also makes a commotion. The C++ decision is asked about one call in PERIOD. A world on a slow
filesystem then gets fewer calls.
"""

import collections
import contextlib
import ctypes
import errno
import json
import os
import random
import zlib

import pytest

import boxes
import filesystems
from commotion import commotion
from harness import BUILD, USER, become, bulkhead, child, new_cgroup, outcome, sh, succeeds
from roamer import roamer
from site_layout import FILESYSTEMS
from workloads import FEATURES, LOCAL, cgroup_of_kind, make_world, put_in_force, workload
from worlds import NAMES, OTHER_USER

IS_LONG = "DIFFERENTIAL" in os.environ
RUN = os.environ.get("DIFFERENTIAL") or "%d,7,1000,4" % zlib.crc32(
    succeeds(bulkhead("--version", program=BUILD / "bulkhead")).encode())
SEED, WORLDS, CALLS, PERIOD = map(int, RUN.split(","))
PAUSE = 0.25 if IS_LONG else 0.05  # of the second process, which takes its time from the walk's under emulation
KINDS = [FILESYSTEMS[index % len(FILESYSTEMS)] for index in range(WORLDS)]
# The hundredths of a world's calls that each kind of subject makes. Those that can do most harm to the tree come last.
SUBJECTS = {"bound": 64, "broken": 3, "guarded": 12, "outer": 12, "hosted": 7, "free": 2}
SLOWNESS = {"tmpfs": 1, "ext4": 2, "xfs": 2, "btrfs": 4, "overlay": 4}  # divides the calls of a long run


class Tally(ctypes.Structure):
    _fields_ = [("errors", ctypes.c_int * 256), *((name, ctypes.c_int) for name in (
        "only_by_rules", "also_by_unix", "only_by_unix", "audited", "through_symlinks", "decisions"))]

    def counts(self):
        counts = {errno.errorcode.get(code, "ok"): count for code, count in enumerate(self.errors) if count}
        return +collections.Counter({**counts, **{name: getattr(self, name) for name, _ in self._fields_[1:]}})


def describe(agent, world, index, kind, policies):
    """For walk_load(). Only a bound subject has the project's view, its private directory and its container."""
    is_bound = kind == "bound"
    description = {
        "model": world.for_model(kind), "names": NAMES, "has_modes": bool(world.unix),
        "follows_symlinks": kind != "broken",  # overlayfs reads a link, which that is denied before all else
        "source": world.source if is_bound else "",
        "seen_at": world.seen_at if is_bound or not world.views else world.top,
        "avoided": world.echo_of_source(),
        "private": world.unseen(world.private) if world.private and is_bound else "none",
        "has_own_mounts": world.has_mounts and is_bound, "can_exchange": world.filesystem in LOCAL}
    if kind in ("bound", "guarded", "outer"):
        description["decision"] = {"config": str(agent.config), "project": f"P{index}", "kind": kind,
                                   "policies": policies, "mounts": world.has_mounts, "grants": world.grants}
    return json.dumps(description).encode()


def walk_as(agent, library, world, index, kind, running):
    """`running` is the project's workload, or the cgroup of a subject of another kind."""
    user = 0 if kind == "hosted" else OTHER_USER if world.unix and index % 3 == 0 and not world.has_mounts else USER
    calls = CALLS * SUBJECTS[kind] // (100 * (SLOWNESS.get(world.filesystem, 16) if IS_LONG else 1))

    def walk():
        os.sched_setaffinity(0, {0})
        if world.container and kind == "bound":
            boxes.enter()
            boxes.WAYS[index % len(boxes.WAYS)](world.top, world.container)
            library.walk_enter(world.container.encode())
        tally = Tally()
        seed = zlib.crc32(f"{SEED} {index} {kind}".encode())
        agrees = library.walk_run(seed, calls, PERIOD, user, ctypes.byref(tally)) == 0
        return tally.counts() + collections.Counter({"calls": calls, kind: calls} if agrees else ["disagreements"])

    library.walk_load(describe(agent, world, index, kind, running.policies if kind == "bound" else []))
    if kind == "bound":
        counts = running.run(walk, library.walk_scan, user)
    else:
        counts = child(lambda: (library.walk_scan(), become(running, user or None), walk())[-1], user=None)
    if counts["disagreements"]:
        print(f"as user {user} in {world.top}{world.source}, with private {world.private}:", world.for_model(kind))
    return counts


def walk_world(agent, library, world, index, elsewhere):
    """The second process also moves through the cgroups in `elsewhere`."""
    kinds = [kind for kind in SUBJECTS if kind != "hosted" or world.filesystem in LOCAL]  # NFS squashes root
    paths = world.absolute(world.nodes)
    with workload(world, f"P{index}") as running:
        others = {kind: cgroup_of_kind(kind, index) for kind in kinds[1:]}
        # It makes only readlink, so that its denials can be told from the walk's.
        with roamer(lambda: outcome(os.readlink, random.choice(paths)), [running.cgroup, *others.values(), *elsewhere],
                    pause=PAUSE, rest=PAUSE, rebinds=[f"P{index}", f"Q{index}"]) as (_, moves):
            counts = {kind: walk_as(agent, library, world, index, kind, others.get(kind, running)) for kind in kinds}
    confined = sum((counts[kind] for kind in kinds if kind not in ("free", "broken")), collections.Counter())
    moves["one-sided worlds"] += not (confined["ok"] and confined["only_by_rules"])
    return sum(counts.values(), moves)


def walk_all(agent, worlds):
    print(f"to repeat this run: DIFFERENTIAL={RUN}")
    library = ctypes.CDLL(BUILD / "tests/libwalk.so")
    for thread in set(map(int, os.listdir(f"/proc/{agent.process.pid}/task"))) - {agent.process.pid} if IS_LONG else ():
        with contextlib.suppress(ProcessLookupError):  # recording the denials would take half of the time
            os.sched_setaffinity(thread, {0})
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    total, cgroups = collections.Counter(), [new_cgroup(), new_cgroup()]
    tops = [filesystems.mounted(kind) for kind in KINDS]
    with commotion(tops, pause=60) if IS_LONG else contextlib.nullcontext({}) as done:
        for index, world in enumerate(worlds):
            total += walk_world(agent, library, world, index, cgroups)
    print(f"seed {SEED}: {dict(total)}, beside {dict(done)}")
    assert not total["disagreements"] and not total["one-sided worlds"]
    assert {"ok", "EACCES", "ENOENT", "through_symlinks", "decisions", "moves", "bindings"} <= set(total)
    denials, audited = (sum(count for key, count in agent.metrics().items() if key[0] == name and key[-1] != "readlink")
                        for name in ("bulkhead_denials_total", "bulkhead_audited_total"))
    assert total["only_by_rules"] <= denials <= total["only_by_rules"] + total["also_by_unix"]
    assert audited >= total["audited"]
    return total


@pytest.fixture(autouse=True)
def with_its_own_agent(node):
    yield
    node.clear()


def draw_worlds(name, features, kinds=KINDS):
    """Each has a file of the other project, so that something is denied. Every other one has Unix modes."""
    return [make_world(f"{SEED}-{index}-{name}", kind,
                       [*features[(SEED + index) % len(features)], *["unix"] * (index % 2)],
                       suits=lambda world: world.echo_of_source() not in world.nodes
                       and any(root in world.nodes for root in world.foreign))
            for index, kind in enumerate(kinds)]


def test_plain_rules_also_through_a_bind_mount(node, mounts):
    worlds = draw_worlds("plain", [[]])
    agent = put_in_force(node, worlds)
    for index, world in list(enumerate(worlds))[1::3]:
        world.seen_at = f"/mnt/world-{index}"
        mounts(f"--bind {world.top}", world.seen_at)
    assert {"EXDEV", "only_by_unix"} <= set(walk_all(agent, worlds))


def test_views_grants_and_private_directories(node):
    worlds = draw_worlds("more", FEATURES)
    walk_all(put_in_force(node, worlds), worlds)


def test_patterns(node):
    worlds = draw_worlds("patterns", [[*features, "patterns"] for features in ([], [], [], [], *FEATURES)])
    assert "EXDEV" in walk_all(put_in_force(node, worlds), worlds)


def test_shares_and_modes(node):
    worlds = draw_worlds("shares", [
        ["shares"], ["shares", "ownership"], ["shares", "patterns"], ["ownership", "patterns"], ["shares", "grants"],
        ["audit"], ["shares", "ownership", "patterns"], ["audit", "shares", "patterns"], ["ownership", "grants"]])
    assert "audited" in walk_all(put_in_force(node, worlds), worlds)


def test_inside_containers(node):
    features = [[], ["patterns"], ["grants"], ["shares"], ["ownership"], ["shares", "patterns"], ["audit"]]
    worlds = draw_worlds("container", [[*each, "container"] for each in features], KINDS[:max(7, WORLDS // 2)])
    try:
        walk_all(put_in_force(node, worlds), worlds)
    finally:  # by their source, since the walk moves them
        sh("while grep -q '^part ' /proc/mounts; do umount -l part; done")
