"""A neighbour that keeps renaming, mounting and changing its project, beside a test that must not notice."""

import collections
import contextlib
import itertools
import os
import select

from harness import bulkhead, child, sh, start_child, succeeds

PROJECT = "neighbour"


def rename_to_and_fro(one, other):
    for _ in range(20):
        os.rename(one, other)
        os.rename(other, one)


@contextlib.contextmanager
def commotion(tops, pause):
    """It works in a directory of its own in each of `tops`. Gives a count of what it did, once it has ended."""
    homes = [top / PROJECT for top in tops]
    os.makedirs(f"/mnt/{PROJECT}", exist_ok=True)
    child(lambda: [os.makedirs(home / "moving/inner", exist_ok=True) for home in homes])
    succeeds(bulkhead("project", "apply", "-", input=f"name: {PROJECT}"))
    reader, writer = os.pipe()

    def work():
        done = collections.Counter()
        for turn, home in enumerate(itertools.cycle(homes)):
            if select.select([reader], [], [], pause)[0]:
                return done
            succeeds(bulkhead("project", "add-root", PROJECT, home))
            child(lambda: rename_to_and_fro(home / "moving", home / "moved"))
            sh(f"mount -t tmpfs {PROJECT} /mnt/{PROJECT}; umount /mnt/{PROJECT}")
            succeeds(bulkhead("project", "remove-root", "--release", PROJECT, home))
            done.update(renames=40, mounts=1, changes=2)
            if turn % 4 == 0:
                succeeds(bulkhead("reload"))
                done.update(reloads=1)

    finish, counts = start_child(work, user=None), collections.Counter()
    try:
        yield counts
    finally:
        os.write(writer, b"!")
        counts.update(finish())
        os.close(reader)
        os.close(writer)
