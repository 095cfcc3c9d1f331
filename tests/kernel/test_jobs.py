"""What the agent and the kernel make of a job, on each kernel. tests/sites has the real Slurm."""

import os

import pytest

import boxes
import steps
from harness import CGROUPS, NEW_USER, USER, WORK, attempt, checked, child, libc, outcome, read, sh, write

TOP = WORK / "jobs"


@pytest.fixture(scope="module")
def agent(node):
    sh(f"""mkdir -p {TOP}/p {TOP}/q {TOP}/scratch {TOP}/spool {TOP}/other; cd {TOP}
        for name in *; do echo $name > $name/file; done; chown -R {USER} .""")
    rules = {"read_only": [TOP / "scratch"], "read_write": [f"{TOP}/scratch/${{JOB_ID}}"],
             "deny": [TOP / "scratch/100/secret"]}
    return node.use({"P": {"roots": [TOP / "p"], "match": {"slurm_accounts": ["p"]}, "filesystem_policy": rules},
                     "Q": {"roots": [TOP / "q"]}})


def ask(cgroup, job, user=None):
    return steps.bind(cgroup, job, user, read_only=[TOP / "spool/file"])


def test_a_steps_grants_join_the_projects_rules(agent):
    job, stepd, task = steps.new_step(100)
    own = TOP / f"scratch/{job}"
    sh(f"mkdir {own}; touch {own}/secret; chown -R {USER} {own}")
    calls = [(read, TOP / "p/file"), (read, TOP / "q/file"), (read, TOP / "other/file"), (read, TOP / "spool/file"),
             (write, TOP / "spool/file"), (write, TOP / "scratch/file"), (write, own / "new"), (read, own / "secret")]
    assert ask(stepd, job)["project"] == "P"
    for _ in "the walk", "the cache":
        assert [attempt(task, *call) for call in calls] == "ok ENOENT EACCES ok EACCES EACCES ok EACCES".split()
    assert read(TOP / "spool/file") + read(TOP / "scratch/file") == "spool\nscratch\n"
    denials = agent.denials()
    assert {each["job"] for each in denials} == {str(job)}
    assert {each["rule"] for each in denials if each["path"] == f"{TOP}/spool/file"} == {"preset slurm"}
    assert [attempt(stepd, *call) for call in calls] == ["ok", "ENOENT"] + ["ok"] * 6
    assert [attempt(None, *call) for call in calls] == ["ok"] * 8
    agent.denials()


def test_only_slurmstepd_binds_a_job(agent):
    job, stepd, task = steps.new_step()
    assert [ask(cgroup, job, user)["type"] for cgroup,
            user in [(stepd, USER), (task, None), (None, None)]] == ["error"] * 3
    assert attempt(task, read, TOP / "q/file") == "ok"
    assert ask(stepd, job)["project"] == "P"
    assert "only slurmstepd" in ask(task, job)["message"]


@pytest.mark.parametrize("name", ["job_7", "sEKNKTV3WPV500"])
def test_a_job_is_guarded_with_no_pattern_written(agent, name):
    scope = "/hpc.slice/node1_slurmstepd.scope"
    sh(f"mkdir -p {CGROUPS}{scope}/system {CGROUPS}{scope}/{name}; chmod 777 {CGROUPS}{scope}/{name}")
    assert [attempt(f"{scope}/{each}", read, TOP / "q/file") for each in (name, "system")] == ["ENOENT", "ok"]

    def in_user_namespace():
        boxes.enter() if os.geteuid() else checked(libc.unshare(NEW_USER))
        return outcome(os.mkdir, f"{CGROUPS}{scope}/{name}/step_{os.getpid()}")

    # As slurmstepd is under namespace/linux, and as the job's user could be.
    assert [child(in_user_namespace, f"{scope}/{name}", user) for user in (None, USER)] == ["ok", "EACCES"]
    assert child(in_user_namespace) == "ok"
    agent.denials()
