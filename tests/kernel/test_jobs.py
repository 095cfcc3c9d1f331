"""What the agent and the kernel make of a job, on each kernel. tests/sites has the real Slurm."""

import pytest

import steps
from harness import USER, WORK, attempt, read, sh, write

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
