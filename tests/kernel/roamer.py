"""A busy process that root keeps moving between cgroups, beside a test whose verdicts must not change."""

import collections
import contextlib
import itertools
import mmap
import os
import struct
import time

from harness import CGROUPS, bulkhead, start_child, succeeds


@contextlib.contextmanager
def roamer(work, cgroups, pause=0.0002, rest=0, rebinds=(), processor=0):
    """Calls `work` again and again in a process that moves through the cgroups in turn.

    It works on one processor, and rests after each call. Root pauses after each move, on the other, so that
    each move meets it at another point even where the two take turns.

    After every 128 moves the last cgroup is bound to the next project of `rebinds`. Gives a function that tells how
    often the process has moved, and a count of moves and bindings that is filled in at the end.
    """
    shared = mmap.mmap(-1, 24)  # whether to stop, the pid, and the moves

    def keep_busy():
        os.sched_setaffinity(0, {processor})
        struct.pack_into("q", shared, 8, os.getpid())
        while not shared[0]:
            work()
            if rest:
                time.sleep(rest)

    def keep_moving():
        os.sched_setaffinity(0, {1 - processor})
        while not (pid := struct.unpack_from("q", shared, 8)[0]):
            time.sleep(0.01)
        files = [os.open(f"{CGROUPS}{cgroup}/cgroup.procs", os.O_WRONLY) for cgroup in cgroups]
        done, projects = collections.Counter(), itertools.cycle(rebinds)
        for file in itertools.cycle(files):
            if shared[1]:
                return done
            os.write(file, b"%d" % pid)
            done["moves"] += 1
            struct.pack_into("q", shared, 16, done["moves"])
            if rebinds and done["moves"] % 128 == 1:
                bulkhead("unbind", cgroups[-1])
                succeeds(bulkhead("bind", "--project", next(projects), cgroups[-1]))
                done["bindings"] += 1
            time.sleep(pause)

    finish_work, finish_moves = start_child(keep_busy), start_child(keep_moving, user=None)
    counts = collections.Counter()
    try:
        yield lambda: struct.unpack_from("q", shared, 16)[0], counts
    finally:
        shared[1] = 1
        try:
            counts.update(finish_moves())
        finally:
            shared[0] = 1
            finish_work()
