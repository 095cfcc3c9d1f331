"""A neighbour that keeps renaming, mounting and changing its project, beside a test that must not notice."""

import collections
import contextlib
import itertools
import os
import select

from harness import bulkhead, sh, start_child, succeeds

PROJECT = "neighbour"


@contextlib.contextmanager
def commotion(tops, pause):
    """It works in a directory of its own in each of `tops`. Gives a count of what it did, once it has ended."""
    homes = [top / PROJECT for top in tops]
    sh(f"mkdir -p /mnt/{PROJECT} {' '.join(f'{home}/moving/inner' for home in homes)}")
    succeeds(bulkhead("project", "apply", "-", input=f"name: {PROJECT}"))
    reader, writer = os.pipe()

    def work():
        done = collections.Counter()
        for turn, home in enumerate(itertools.cycle(homes)):
            if select.select([reader], [], [], pause)[0]:
                return done
            succeeds(bulkhead("project", "add-root", PROJECT, home))
            for _ in range(20):
                os.rename(home / "moving", home / "moved")
                os.rename(home / "moved", home / "moving")
            sh(f"mount -t tmpfs {PROJECT} /mnt/{PROJECT}; umount /mnt/{PROJECT}")
            succeeds(bulkhead("project", "remove-root", PROJECT, home))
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
