"""Plays slurmstepd to the agent. tests/sites has the real Slurm."""

import itertools
import json
import os
import socket

from harness import CGROUPS, USER, child

NUMBERS = itertools.count(1000)


def new_step(job=None, parent="", number=0):
    """The job's number, slurmstepd's cgroup and a task's."""
    job = job or next(NUMBERS)
    step = f"{parent}/test_slurmstepd.scope/job_{job}/step_{number}"
    for part in "slurm", "user/task_0":
        os.makedirs(f"{CGROUPS}{step}/{part}")
    return job, f"{step}/slurm", f"{step}/user/task_0"


def as_sent(paths):
    """Each byte travels as the code point of its value."""
    return [os.fsencode(path).decode("latin-1") for path in paths]


def ask(request, cgroup, user):
    def exchange():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect("/run/bulkhead/agent.sock")
            connection.sendall(json.dumps({"protocol": 2, **request}).encode() + b"\n")
            return json.loads(connection.makefile().readline())

    return child(exchange, cgroup, user)


def bind(cgroup, job, user=None, account="p", read_only=(), read_write=(), uid=USER, **more):
    return ask({"type": "job", "job": str(job), "uid": uid, "has_account": True, "account": account, "has_tasks": True,
                "is_extern": False, "read_only": as_sent(read_only), "read_write": as_sent(read_write), **more},
               cgroup, user)
