"""Storage or the name service hangs, and costs only its own projects. scripts/bench times the others."""

import json
import os
import subprocess

import pytest

import stalls
import steps
from gateway_client import Gateway
from harness import (BULKHEAD, USER, WORK, Agent, attempt, become, bulkhead, eventually, get, new_cgroup, read, sh,
                     succeeds, write_config)
from site_layout import P1, SECRET, Q1, VOLUME

ENOUGH = {"timeout": 120}  # only ends a test that has failed
NO_AGENT = {"env": {"PATH": "/usr/bin", "BULKHEAD_SOCKET": "/run/none"}}
P = {"roots": [P1], "members": {"users": [USER]}, "filesystem_policy": {"read_only": [VOLUME]}}


@pytest.fixture(params=stalls.SERVERS)
def slow(request, node):
    """Its mount point, and the context in which it hangs."""
    node.clear()
    point = VOLUME / request.node.name.replace("[", "-").strip("]")
    with stalls.SERVERS[request.param](point) as hung:
        yield point, hung
        node.clear()


def status():
    return json.loads(bulkhead("status", "--json", **ENOUGH).stdout)


def test_a_hung_root_keeps_its_rules_and_stops_nobody_else(node, slow):
    point, hung = slow
    sh(f"cd {point}; mkdir root; echo secret > root/file; ln -s {Q1} link")
    jobs = {"match": {"slurm_accounts": ["p"]},
            "filesystem_policy": {"read_only": [VOLUME], "read_write": [point / "${JOB_ID}"]}}
    agent = node.use({"P": {**P, **jobs}, "S": {"roots": [point / "root", point / "link"]}})
    p, added = new_cgroup(project="P"), VOLUME / f"{point.name}-added"
    gateway = Gateway([BULKHEAD, "gateway", "--root", VOLUME], WORK / "refusals")
    with hung():
        eventually(lambda: any(f"{point}/root" in note and "does not answer" in note for note in status()["notes"]))
        for step in "reload", "restart", "change":
            if step == "restart":
                agent.kill()
                agent.start()
            succeeds(bulkhead(*(["project", "add-root", "P", added] if step == "change" else ["reload"]), **ENOUGH))
            assert succeeds(bulkhead("run", "--project", "P", "--", "cat", P1 / "file", user=USER, **ENOUGH)) == "data"
            assert attempt(p, read, SECRET) == "ENOENT" and get("/healthz")[0] == 200
            assert agent.metrics()["bulkhead_storage_stalled", str(point)] == 1
        job, stepd, _ = steps.new_step()
        assert steps.bind(stepd, job)["project"] == "P"

        assert gateway.get(f"/files/read?path=/{added.name}").status == 404
        assert gateway.get("/files/read?path=/sessions/q1/secret").json()["error"] == "project_mismatch"
        assert gateway.get(f"/files/read?path=/{point.name}/root/file", "S").json()["error"] == "stalled"
        gateway.stop()
        gateway = Gateway([BULKHEAD, "gateway", "--root", VOLUME], WORK / "refusals")
        assert gateway.get("/files/read?path=/sessions/p1/file").body == b"data"

        alone = bulkhead("run", "--config", agent.config, "--project", "P", "--", "cat", P1 / "file",
                         point / "root/file", **NO_AGENT, **ENOUGH)
        assert alone.stdout == "data"
        assert "does not answer" in alone.stderr and "root/file: No such file" in alone.stderr
    eventually(lambda: not any("does not answer" in note for note in status()["notes"]))
    assert attempt(p, read, point / "root/file") == "ENOENT" and attempt(None, read, point / "root/file") == "ok"
    eventually(lambda: gateway.get(f"/files/read?path=/{point.name}/root/file", "S").body == b"secret\n")
    gateway.stop()
    agent.denials()


def test_a_hung_config_folder_leaves_the_last_good_one(node, slow):
    point, hung = slow
    write_config(point / "config", {"P": P, "Q": {"roots": [Q1]}})
    sh(f"rm -rf {WORK}/config-state {WORK}/config-denials.log")
    agent = node.agent = Agent(point / "config")
    p = new_cgroup(project="P")
    with hung():
        assert "does not answer" in bulkhead("reload", **ENOUGH).stderr
        agent.kill()
        agent.start()
        assert "no project unknown" in bulkhead("run", "--project", "unknown", "--", "true", **ENOUGH).stderr
        succeeds(bulkhead("run", "--project", "P", "--", "true", user=USER, **ENOUGH))
        assert attempt(p, read, SECRET) == "ENOENT" and "does not answer" in status()["reload_error"]
    eventually(lambda: status()["reload_error"] is None)
    agent.denials()


@pytest.mark.parametrize("slow", ["nfs"], indirect=True)
def test_kill_fails_while_a_process_cannot_show_its_files(node, slow):
    """NFS asks its server during mmap, which holds the lock that /proc needs."""
    point, hung = slow
    sh("echo 0 > /proc/sys/fs/leases-enable")  # a client that holds a delegation would ask nothing
    sh(f"mkdir {point}/root; echo data > {point}/root/file")
    node.use({"S": {"roots": [point / "root"]}})
    cgroup = new_cgroup(project="S")
    script = f"""import ctypes; file = open("{point}/root/file"); map = ctypes.CDLL(None).mmap; print("open"); input()
map(None, 1, 1, 1, file.fileno(), None)"""
    with subprocess.Popen(["python3", "-Iuc", script], stdin=-1, stdout=-1, cwd="/",
                          preexec_fn=lambda: become(cgroup)) as process:
        assert process.stdout.readline() == b"open\n"
        succeeds(bulkhead("kill", "--project", "S", "--stale"))
        with hung():
            os.write(process.stdin.fileno(), b"\n")
            eventually(lambda: "do_mmap" in read(f"/proc/{process.pid}/stack"))
            result = bulkhead("kill", "--project", "S", "--stale", **ENOUGH)
    assert result.returncode != 0 and f"process {process.pid} hangs and may be stale" in result.stderr


def test_a_hung_name_service_delays_only_who_needs_it(node, mounts):
    node.use({"P": P, "named": {"members": {"groups": ["late"]}}})
    os.mkfifo(WORK / "group")
    mounts(f"--bind {WORK}/group", "/etc/group")
    with subprocess.Popen([BULKHEAD, "run", "--project", "named", "--", "true"], user=USER, group=USER,
                          stderr=subprocess.PIPE, text=True) as waiting:
        succeeds(bulkhead("run", "--project", "P", "--", "true", user=USER, **ENOUGH))
        assert status()["enforcing"]
        assert "the name service does not answer" in waiting.communicate()[1]
    with open(WORK / "group", "w"):
        pass
