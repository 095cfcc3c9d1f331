"""The long run of test_differential.py, with a walk on each processor and a neighbour that makes a commotion.

DIFFERENTIAL=SEED,WORLDS,CALLS_PER_WORLD,PERIOD gives its size. There is one world on each filesystem, which gets a
thirtieth of the calls, and the further ones are small worlds on tmpfs.
"""

import collections
import contextlib
import itertools
import os
import random

import filesystems
import harness
import steps
from commotion import commotion
from site_layout import FILESYSTEMS
from test_differential import (CALLS, IN_CONTAINERS, SEED, WITH_PATTERNS, WITH_SHARES_AND_MODES, check_counts,
                               draw_worlds, walk_world)
from workloads import FEATURES, put_in_force


def test_every_kind_of_subject_agrees_with_the_model(node):
    features = [[], [], ["ownership"], ["audit"], *FEATURES, *WITH_PATTERNS[::3], *WITH_SHARES_AND_MODES,
                *IN_CONTAINERS[::2]]
    random.Random(SEED).shuffle(features)
    worlds = draw_worlds("long", features)
    agent = put_in_force(node, worlds)
    for thread in set(map(int, os.listdir(f"/proc/{agent.process.pid}/task"))) - {agent.process.pid}:
        with contextlib.suppress(ProcessLookupError):  # recording the denials would take half of the time
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))

    queue, writer = os.pipe()
    os.write(writer, bytes(range(len(worlds))))
    os.close(writer)

    def walk_half(processor):
        steps.NUMBERS = harness.CGROUP_NUMBERS = itertools.count(10000 * (processor + 1))
        total = collections.Counter()
        for [index] in iter(lambda: os.read(queue, 1), b""):
            world, calls = worlds[index], CALLS // (30 if index < len(FILESYSTEMS) else 1)
            counts = walk_world(agent, world, index, calls, 0.25, processor)
            print(f"{world.top}: {counts['calls']} calls, {counts['disagreements']} disagreements", flush=True)
            total += counts
        return total

    with commotion(list(map(filesystems.mounted, FILESYSTEMS)), pause=60) as done:
        halves = [harness.start_child(lambda: walk_half(processor), user=None) for processor in (0, 1)]
        total = halves[0]() + halves[1]()
    try:
        check_counts(agent, total + done, collections.Counter())
    finally:
        node.clear()
