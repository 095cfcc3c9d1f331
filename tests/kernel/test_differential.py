"""The kernel's verdicts and the C++ decision's against a model of the manual, on random trees, policies and calls.

Each world is walked by its project's workload, and then by a subject of each other kind. Meanwhile a second process
moves through the walker's cgroup, and through one that is bound to each project in turn.

The seed follows from the decisions' source. DIFFERENTIAL=SEED,WORLDS,CALLS_PER_WORLD,PERIOD chooses another run.
The C++ decision is asked about one call in PERIOD. site_differential.py has the long run.
"""

import collections
import ctypes
import errno
import json
import os
import random
import zlib

import pytest

import boxes
from harness import BUILD, USER, become, child, new_cgroup, outcome, seed_of_decisions, sh
from roamer import roamer
from site_layout import FILESYSTEMS
from workloads import FEATURES, LOCAL, cgroup_of_kind, make_world, put_in_force, workload
from worlds import OTHER_USER

RUN = os.environ.get("DIFFERENTIAL") or "%d,7,1000,4" % seed_of_decisions()
SEED, WORLDS, CALLS, PERIOD = map(int, RUN.split(","))
KINDS = (FILESYSTEMS + ["tmpfs"] * WORLDS)[:WORLDS]
# The hundredths of a world's calls that each kind of subject makes. Those that can do most harm to the tree come last.
SUBJECTS = {"bound": 64, "broken": 3, "guarded": 12, "outer": 12, "hosted": 7, "free": 2}
WITH_PATTERNS = [[*features, "patterns"] for features in ([], [], *FEATURES)]
WITH_SHARES_AND_MODES = [["shares"], ["shares", "ownership", "patterns"], ["shares", "patterns"], ["shares", "grants"],
                         ["ownership", "patterns"], ["audit", "shares", "patterns"], ["ownership", "grants"]]
IN_CONTAINERS = [[*features, "container"] for features in (
    [], ["patterns"], ["grants"], ["shares"], ["ownership"], ["shares", "patterns"], ["audit"])]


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
        "model": world.for_model(kind), "names": world.names, "max_depth": world.max_depth,
        "has_modes": bool(world.unix),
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


def walk_as(agent, library, world, index, kind, running, calls, processor):
    """`running` is the project's workload, or the cgroup of a subject of another kind."""
    user = 0 if kind == "hosted" else OTHER_USER if world.unix and index % 3 == 0 and not world.has_mounts else USER
    calls = calls * SUBJECTS[kind] // 100

    def walk():
        os.sched_setaffinity(0, {processor})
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
        print(f"as user {user} in {world.top}{world.source}, with private {world.private}:", world.for_model(kind),
              flush=True)
    return counts


def walk_world(agent, world, index, calls, pause, processor=0):
    """The second process pauses for so many seconds between its calls, and between its moves."""
    library = ctypes.CDLL(BUILD / "tests/libwalk.so")
    kinds = [kind for kind in SUBJECTS if kind != "hosted" or world.filesystem in LOCAL]  # NFS squashes root
    paths = world.absolute(world.nodes)
    with workload(world, f"P{index}") as running:
        others = {kind: cgroup_of_kind(kind, index) for kind in kinds[1:]}
        cgroups = [running.cgroup, *others.values(), new_cgroup()]
        # It makes only readlink, so that its denials can be told from the walk's.
        with roamer(lambda: outcome(os.readlink, random.choice(paths)), cgroups, pause, pause,
                    [f"P{index}", f"Q{index}"], processor) as (_, moves):
            counts = {kind: walk_as(agent, library, world, index, kind, others.get(kind, running), calls, processor)
                      for kind in kinds}
    confined = sum((counts[kind] for kind in kinds if kind not in ("free", "broken")), collections.Counter())
    if not confined["ok"] or not any(confined[each] for each in ("only_by_rules", "also_by_unix", "audited")):
        print(f"{world.top} must have allows and denials:", dict(confined), flush=True)
        moves["one-sided worlds"] += 1
    return sum(counts.values(), moves)


def check_counts(agent, total, before):
    """`before` has the agent's counters from before the walks."""
    print(f"to repeat this run: DIFFERENTIAL={RUN}", dict(total))
    assert not total["disagreements"] and not total["one-sided worlds"]
    assert {"ok", "EACCES", "ENOENT", "through_symlinks", "decisions", "moves", "bindings"} <= set(total)
    counted = agent.counters() - before
    denials, audited = (sum(count for key, count in counted.items() if key[0] == name and key[-1] != "readlink")
                        for name in ("bulkhead_denials_total", "bulkhead_audited_total"))
    assert total["only_by_rules"] <= denials <= total["only_by_rules"] + total["also_by_unix"]
    assert audited >= total["audited"]


def walk_all(agent, worlds):
    before = agent.counters()
    total = sum((walk_world(agent, world, index, CALLS, 0.05) for index, world in enumerate(worlds)),
                collections.Counter())
    check_counts(agent, total, before)
    return total


@pytest.fixture(scope="module", autouse=True)
def last_user_of_its_agent(node):
    yield
    node.clear()


@pytest.fixture
def no_unexpected_cross_project_denial():
    """The model has judged each of them."""


@pytest.fixture(autouse=True)
def without_old_mounts():
    yield
    sh("while grep -q '^part ' /proc/mounts; do umount -l part; done")  # by their source, since a walk moves them


def draw_worlds(name, features):
    """Each has a file of the other project, so that something is denied. Every other one has Unix modes."""
    return [make_world(f"{SEED}-{index}-{name}", kind,
                       [*features[(SEED + index) % len(features)], *["unix"] * (index % 2),
                        *["small"] * (index >= len(FILESYSTEMS))],
                       suits=lambda world: world.echo_of_source() not in world.nodes
                       and any(root in world.nodes for root in world.foreign))
            for index, kind in enumerate(KINDS)]


def test_plain_rules_also_through_a_bind_mount(node, mounts):
    worlds = draw_worlds("plain", [[]])
    agent = put_in_force(node, worlds)
    for index, world in list(enumerate(worlds))[1::3]:
        world.seen_at = f"/mnt/world-{index}"
        mounts(f"--bind {world.top}", world.seen_at)
    assert {"EXDEV", "only_by_unix"} <= set(walk_all(agent, worlds))


@pytest.mark.slow
def test_views_grants_and_private_directories(node):
    worlds = draw_worlds("more", FEATURES)
    walk_all(put_in_force(node, worlds), worlds)


def test_patterns(node):
    worlds = draw_worlds("patterns", WITH_PATTERNS)
    assert "EXDEV" in walk_all(put_in_force(node, worlds), worlds)


def test_shares_and_modes(node):
    worlds = draw_worlds("shares", WITH_SHARES_AND_MODES)
    assert "audited" in walk_all(put_in_force(node, worlds), worlds)


@pytest.mark.slow
def test_inside_containers(node):
    worlds = draw_worlds("container", IN_CONTAINERS)
    walk_all(put_in_force(node, worlds), worlds)
