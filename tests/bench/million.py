"""A job that reads a million recorded files, against the real agent, in a guest whose clock counts instructions.

The job first finds the pace at which records begin to be lost, and then reads every file a little more slowly.
"""

import os
import time

from access import prepare
from harness import bulkhead, child, new_cgroup, sh, succeeds
from nodes import SESSIONS, Node

ROOT, FOLDERS, EACH = SESSIONS / "00000-1/data", 1000, 1000
TRIAL_FOLDERS = 150  # many times what the ring buffer holds


def visit(folders, flags, rate=float("inf")):
    """Returns the files opened a second."""
    start = time.monotonic()
    for done, folder in enumerate(folders, 1):
        for number in range(EACH):
            os.close(os.open(f"{ROOT}/{folder}/{number}", flags))
        time.sleep(max(0, start + done * EACH / rate - time.monotonic()))
    return len(folders) * EACH / (time.monotonic() - start)


def main():
    prepare(False)
    node = Node(2, 5, 0)
    sh(f"mkdir -p {ROOT}; mount -t tmpfs -o nr_inodes=0 data {ROOT}; cd {ROOT}; mkdir $(seq 0 {FOLDERS - 1})")
    visit(range(FOLDERS), os.O_CREAT)
    file = node.config / "projects/p0.yaml"
    file.write_text(f"{file.read_text()}record: [{ROOT}]\n")
    succeeds(bulkhead("reload"))

    def job(folders, rate):
        names = "bulkhead_accesses_total", "bulkhead_accesses_lost_total"
        before, cgroup = [node.agent.total(name) for name in names], new_cgroup(project="p0")
        reached = child(lambda: visit(range(folders), os.O_RDONLY, rate), cgroup)
        for _ in range(3):  # each waits a while for the ring to empty
            succeeds(bulkhead("accesses", "--job", "none"))
        stored, lost = (node.agent.total(name) - earlier for name, earlier in zip(names, before))
        assert stored + lost == folders * EACH
        print(f"| {folders * EACH:,} | {reached:,.0f} | {stored:,.0f} | {lost:,.0f} |", flush=True)
        return lost

    print("| Files | Read a second | Stored | Lost |\n|---|---|---|---|")
    job(TRIAL_FOLDERS, float("inf"))
    rate = 16000
    while job(TRIAL_FOLDERS, rate) != 0:
        rate *= 0.8
    job(FOLDERS, rate * 0.9)
    node.agent.detach()


main()
