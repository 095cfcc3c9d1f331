"""The agent under long abuse. Slow, so `scripts/test sites` runs it."""

import collections
import json
import mmap
import os
import random
import re
import socket
import subprocess
import time

from harness import BULKHEAD, attempt, eventually, new_cgroup, outcome, read, start_child, stored, write_config
from site_layout import P1, PROJECTS, SECRET, SETTINGS, TOOLS

CROSS = "cross_project_access_denied_total"


def reload():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("/run/bulkhead/agent.sock")
        connection.sendall(b'{"type": "reload", "protocol": 2, "is_forced": true}\n')
        assert json.loads(connection.makefile().readline()) == {"type": "done", "protocol": 2}


def test_no_wrong_verdict_through_reloads_and_kills(node):
    projects = {name: {"roots": PROJECTS[name]["roots"][:1]} for name in "PQ"}
    agent = node.use(projects)
    from_p, stop = new_cgroup(project="P"), mmap.mmap(-1, 1)

    def loop():
        results = collections.Counter()
        while not stop[0]:
            results[outcome(read, SECRET), outcome(read, P1 / "file")] += 1
            time.sleep(0.001)
        return results

    finish = start_child(loop, from_p)
    for number in range(1000):
        projects["P"]["filesystem_policy"] = {"read_only": [TOOLS / str(number)]}
        write_config(agent.config, projects)
        reload()
    moments, took = random.Random(5), 5
    for number in range(50):
        agent.kill()
        if number % 5 == 0:  # also in the middle of a start
            with subprocess.Popen([BULKHEAD, "agent", "--config", agent.config, "--state-dir", agent.state],
                                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as starting:
                time.sleep(moments.uniform(0.5, 1) * took)
                starting.kill()
        start = time.monotonic()
        agent.start()
        took = time.monotonic() - start
    stop[0] = 1
    results = finish()
    print(results)
    assert list(results) == [("ENOENT", "ok")]
    assert agent.total(CROSS) == results.total()
    node.clear()


def test_a_storm_leaves_the_counter_exact_and_room_for_another_project(node):
    agent = node.use(PROJECTS, SETTINGS)
    noisy, quiet, tries = new_cgroup(project="P"), new_cgroup(project="Q"), 1_000_000
    progress = mmap.mmap(-1, 1)

    def storm():
        for number in range(tries):
            assert not os.access(f"{SECRET}/{number}", os.F_OK)
            progress[0] = number * 100 // tries

    finish = start_child(storm, noisy)
    while progress[0] < 20:
        time.sleep(1)
    assert attempt(quiet, read, P1 / "file") == "ENOENT"
    finish()
    peak = int(re.search(r"VmHWM:\s*(\d+)", read(f"/proc/{agent.process.pid}/status"))[1]) / 1024
    print(f"peak {peak:.0f} MiB, lost", {key[1]: n for key, n in agent.metrics().items() if "lost" in key[0]})
    assert agent.total(CROSS) == tries + 1 and peak < 100
    assert [row["path"] for row in stored("--project", "Q")] == [f"{P1}/file"]
    eventually(lambda: stored("--by", "reason")[0]["count"] + agent.total("bulkhead_lost_total") == tries + 1)
    node.clear()
