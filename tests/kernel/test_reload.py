"""The config folder, on NFS, changes under running workloads."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import filesystems
from harness import (BULKHEAD, CGROUPS, NEW_MOUNTS, USER, Agent, attempt, become, bulkhead, checked, child, eventually,
                     get, libc, new_cgroup, outcome, read, sh, start_child, succeeds, write, write_config)
from hpc import EXAMPLES
from site_layout import P1, PARTITIONED, Q1, SECRET, TOOLS, UNDECLARED

SERVER = filesystems.EXPORT / "config"
MEMBERS = {"members": {"users": [USER]}}


@pytest.fixture(scope="module")
def agent(node):
    node.clear()
    sh(f"mkdir /mnt/config /projects; mount {filesystems.export('config')} /mnt/config")
    write_config(SERVER, {"P": {"roots": [P1, PARTITIONED / "p"], **MEMBERS}, "Q": {"roots": [Q1]}},
                 {"partitioned": [PARTITIONED]})
    sh(f"chown -R nobody {SERVER}")  # who root is on the client
    node.agent = Agent(Path("/mnt/config"))
    yield node.agent
    node.clear()


def apply(*flags, **project):
    return bulkhead("project", "apply", *flags, "-", input=json.dumps(project, default=str))


def test_a_new_root_is_usable_from_a_running_sandbox_and_hidden_from_others(agent, q):
    file = PARTITIONED / "new/file"
    with subprocess.Popen([BULKHEAD, "run", "--project", "P", "--", "sh", "-c",
                           f"cat {file} 2>&1; read line; cat {file}; touch {file}"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, user=USER, text=True) as sandbox:
        assert "No such file" in sandbox.stdout.readline()
        succeeds(bulkhead("project", "add-root", "P", f"{file.parent}/"))
        assert sandbox.communicate("\n")[0] == "data" and sandbox.returncode == 0
    assert attempt(q, read, file) == "ENOENT"
    assert [(each["project"], each["owner_project"]) for each in agent.denials()] == [("P", None), ("Q", "P")]


@pytest.mark.parametrize("name", ["n" * 26, "n" * 27, "n" * 28, "n" * 60])
def test_a_root_that_is_added_without_a_reload_is_like_any_other(agent, p, q, name):
    root, saved = PARTITIONED / name, agent.state / "last-good-config.cbor"
    sh(f"install -d -o {USER} {root} {root}x")
    before = saved.stat().st_ino
    succeeds(bulkhead("project", "add-root", "P", root))
    assert saved.stat().st_ino == before, "a reload replaces this file"
    calls = [(os.mkdir, root / "made"), (os.rename, root / "made", P1 / name), (os.rmdir, root), (os.stat, f"{root}x")]
    assert [attempt(p, *call) for call in calls] == ["ok", "ok", "EACCES", "ENOENT"]
    assert attempt(q, os.stat, root / "missing") == "ENOENT"
    assert agent.denials()[-1]["owner_project"] == "P"
    assert bulkhead("why", "--project", "P", "write", root / "file").returncode == 0


def test_each_command_changes_its_own_project_alone(agent, p, q):
    root, saved = UNDECLARED / "passed-on", agent.state / "last-good-config.cbor"
    sh(f"mkdir {root}; echo data > {root}/file; chown -R {USER} {root}")
    succeeds(bulkhead("reload"))
    before = saved.stat().st_ino

    def verdicts_after(*words):
        succeeds(bulkhead("project", *words))
        return [attempt(each, call, root / "file") for each in (p, q) for call in (read, write)]

    assert verdicts_after("add-root", "P", root) == ["ok", "ok", "ENOENT", "ENOENT"]
    assert verdicts_after("share", "P", root, "--with", "Q") == ["ok", "ok", "ok", "EACCES"]
    assert verdicts_after("move-root", root, "--to", "Q") == ["ENOENT", "ENOENT", "ok", "ok"]
    assert verdicts_after("remove-root", "Q", root) == ["ENOENT"] * 4
    assert verdicts_after("release", root) == ["EACCES"] * 4
    succeeds(apply(name="matched", match={"cgroups": ["/matched*"]}, filesystem_policy={"read_only": [root]}))
    os.mkdir(f"{CGROUPS}/matched")
    assert [attempt("/matched", call, root / "file") for call in (read, write)] == ["ok", "EACCES"]
    succeeds(bulkhead("project", "delete", "matched"))
    os.mkdir(f"{CGROUPS}/matched-later")
    assert [attempt(each, read, root / "file") for each in ("/matched", "/matched-later")] == ["EACCES", "ok"]
    assert saved.stat().st_ino == before, "a reload replaces this file"
    agent.denials()


def test_a_rule_that_a_mount_of_a_root_covers_protects_nothing_in_that_root(agent):
    root, point = UNDECLARED / "covering", UNDECLARED / "covered"
    sh(f"install -d -o {USER} {root} {point}")
    succeeds(apply(name="covers", roots=[root], filesystem_policy={"read_only": [point / "name/inner"]}))
    cgroup = new_cgroup(project="covers")

    def link_under_own_mount():
        checked(libc.unshare(NEW_MOUNTS))
        sh(f"mount --make-rprivate /; mount --bind {root} {point}")
        become(cgroup)
        return outcome(os.symlink, "target", point / "name")

    assert child(link_under_own_mount, user=None) == "ok" and os.readlink(root / "name") == "target"
    succeeds(bulkhead("project", "delete", "covers"))


def test_no_call_meets_half_of_a_change(agent):
    """Either version lets it read one file and not the other. The roots of one with the rules of the other do not."""
    kept, closed, done = UNDECLARED / "kept", UNDECLARED / "closed", Path("/run/flips-done")
    sh(f"mkdir {kept} {closed}; touch {kept}/file {closed}/file")
    versions = [{"roots": [kept], "filesystem_policy": {"no_execute": [TOOLS]}},
                {"roots": [closed], "filesystem_policy": {"read_only": [kept], "deny": [closed / "file"]}}]
    succeeds(apply(name="flips", **versions[0]))
    before = (agent.state / "last-good-config.cbor").stat().st_ino

    def watch():
        seen = set()
        while not done.exists():
            seen.add((outcome(read, kept / "file"), outcome(read, closed / "file")))
            time.sleep(0.002)
        return seen

    finish = start_child(watch, new_cgroup(project="flips"))
    for turn in range(1, 5):
        succeeds(apply("--release", name="flips", **versions[turn % 2]))
    done.touch()
    assert finish() == {("ok", "EACCES")}
    assert (agent.state / "last-good-config.cbor").stat().st_ino == before
    succeeds(bulkhead("project", "delete", "flips"))


def test_a_root_that_bears_on_another_project_is_refused_unwritten(agent):
    sh(f"mkdir {P1}-late {P1}-shared {P1}-target; ln -s {P1}-target /run/link")
    text = f"name: other\nroots: [{P1}-late]\nfilesystem_policy: {{read_only: [{P1}-shared, /run/link]}}"
    (Path("/mnt/config") / "projects/other.yaml").write_text(text)
    before = (SERVER / "projects/P.yaml").stat()
    for path in f"{P1}-late", f"{P1}-shared", f"{P1}-target", Q1 / "sub", Q1.parent:
        assert bulkhead("project", "add-root", "P", path).returncode == 2
    assert (SERVER / "projects/P.yaml").stat().st_ctime_ns == before.st_ctime_ns


def test_the_map_of_rules_grows_under_running_workloads(agent, p):
    deep = [UNDECLARED.joinpath(str(number), *"d" * 200) for number in range(50)]
    sh(f"mkdir -p {deep[-1]}; touch {deep[-1]}/file")
    succeeds(apply(name="deep", filesystem_policy={"read_only": deep}))
    assert agent.metrics()["bulkhead_map_entries", "edges"] > 16384
    cgroup = new_cgroup(project="deep")
    assert [attempt(each, read, deep[-1] / "file") for each in (cgroup, p)] == ["ok", "EACCES"]
    assert attempt(p, read, P1 / "file") == "ok"
    succeeds(bulkhead("project", "delete", "deep"))
    assert agent.metrics()["bulkhead_map_entries", "edges"] < 1000


def test_a_removed_root_is_gone_when_the_command_returns(agent, p):
    assert attempt(p, read, PARTITIONED / "p/file") == "ok"
    succeeds(bulkhead("project", "remove-root", "P", PARTITIONED / "p"))
    assert attempt(p, read, PARTITIONED / "p/file") == "ENOENT"
    agent.denials()


def test_another_machines_edit_is_followed_and_patterns_reach_existing_cgroups(agent):
    os.mkdir(f"{CGROUPS}/late.service")
    (SERVER / "projects/late.yaml").write_text("name: late\nmatch: {cgroups: [/late*]}")
    eventually(lambda: attempt("/late.service", read, TOOLS / "file") == "EACCES")
    os.mkdir(f"{CGROUPS}/later.service")
    assert attempt("/later.service", read, TOOLS / "file") == "EACCES"


def test_an_unknown_project_is_looked_for_before_it_is_refused(agent):
    (SERVER / "projects/sudden.yaml").write_text("name: sudden")
    succeeds(bulkhead("run", "--project", "sudden", "--", "true"))


def test_a_template_takes_in_new_directories(agent):
    sh(f"mkdir -p /datasets/reference; printf data > /datasets/reference/file; chown -R {USER} /datasets")
    succeeds(bulkhead("project", "apply", EXAMPLES / "shared-dataset.yaml"))
    sh("install -d -o sandbox /projects/sandbox /projects/other; touch /projects/other/file")
    script = "cp /datasets/reference/file /tmp; mv /tmp/file /projects/sandbox; cat /projects/sandbox/file"
    result = bulkhead("run", "--project", "sandbox", "--", "sh", "-c", f"{script} /projects/other/file", user=2000)
    assert result.stdout == "data" and "other/file: No such file" in result.stderr
    assert "not among the members" in bulkhead("run", "--project", "other", "--", "true", user=2000).stderr
    agent.denials()


def test_audit_then_learn_then_enforce(agent):
    succeeds(apply(name="trial", mode="audit"))
    cgroup = new_cgroup(project="trial")
    work = [(read, TOOLS / "file"), (os.mkdir, UNDECLARED / "made"), (os.rmdir, UNDECLARED / "made"), (read, SECRET)]
    assert [attempt(cgroup, *step) for step in work] == ["ok"] * 4
    learned = succeeds(bulkhead("learn", "--project", "trial"))
    assert f"Not granted:\n# learn:   {Q1}: it is project Q's" in learned
    succeeds(bulkhead("project", "apply", "-", input=learned.replace('"audit"', '"enforce"')))
    assert [attempt(cgroup, *step) for step in work] == ["ok"] * 3 + ["ENOENT"]
    assert [each["enforced"] for each in agent.denials()] == [False] * 4 + [True]


def test_a_deleted_projects_workloads_stay_confined(agent):
    succeeds(apply(name="brief", filesystem_policy={"read_only": [TOOLS]}))
    cgroup = new_cgroup(project="brief")
    assert attempt(cgroup, read, TOOLS / "file") == "ok"
    succeeds(bulkhead("project", "delete", "brief"))
    assert [attempt(cgroup, read, path) for path in (TOOLS / "file", SECRET)] == ["EACCES", "ENOENT"]
    assert [each["reason"] for each in agent.denials()] == ["bad_binding", "cross_project"]


def test_a_change_that_the_agent_refuses_is_undone(agent, mounts):
    mounts(f"--bind {Q1}/sub", "/mnt/alias")
    before = (SERVER / "projects/P.yaml").read_text()
    result = bulkhead("project", "add-root", "P", "/mnt/alias")
    assert result.returncode == 1 and "overlaps a root of another project" in result.stderr
    assert (SERVER / "projects/P.yaml").read_text() == before
    assert json.loads(succeeds(bulkhead("status", "--json")))["reload_error"] is None


def test_a_bad_file_leaves_the_last_good_configuration_across_a_restart(agent, p):
    succeeds(bulkhead("project", "add-root", "P", PARTITIONED / "q"))
    good = (SERVER / "projects/Q.yaml").read_text()
    (SERVER / "projects/Q.yaml").write_text("name: Q\nrots: []")
    result = bulkhead("reload")
    assert result.returncode == 1 and "Q.yaml:2" in result.stderr
    for step in agent.kill, agent.start:
        step()
        assert [attempt(p, read, path) for path in (SECRET, P1 / "file", PARTITIONED / "q/file")] == [
            "ENOENT", "ok", "ok"]
    assert "Q.yaml:2" in succeeds(bulkhead("status"))
    assert agent.metrics()["bulkhead_config_last_reload_successful", ] == 0
    assert get("/healthz")[0] == get("/readyz")[0] == 200

    (SERVER / "projects/Q.yaml").write_text(good)
    eventually(lambda: agent.metrics()["bulkhead_config_last_reload_successful", ] == 1)
    reloads = agent.metrics()["bulkhead_reloads_total", "success"]
    agent.process.send_signal(signal.SIGHUP)
    eventually(lambda: agent.metrics()["bulkhead_reloads_total", "success"] > reloads)
    agent.denials()
