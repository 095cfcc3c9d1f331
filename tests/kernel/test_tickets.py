"""What a workload submits stays in its project and its sandbox. tests/sites has the real Slurm."""

import os
import subprocess

import pytest

import steps
from harness import (BULKHEAD, CGROUPS, USER, WORK, attempt, become, bulkhead, child, new_cgroup, read, sh, succeeds,
                     write)

TOP = WORK / "tickets"


@pytest.fixture(scope="module")
def agent(node):
    sh(f"""mkdir -p {TOP}/p/open {TOP}/q {TOP}/other; cd {TOP}
        for name in p p/open q other; do echo data > $name/file; done; touch p/open/.env; chown -R {USER} .""")
    agent = node.use({name: {"roots": [TOP / name], "match": {"slurm_accounts": [name]}, "members": {"users": [USER]}}
                      for name in "pq"}, {"submit_hosts_without_agent": ["portal*"],
                                          "exempt": {"slurm_accounts": ["backup"]}})
    (agent.state / "ticket.key").write_text("secret")
    succeeds(bulkhead("reload"))
    return agent


@pytest.fixture(autouse=True)
def expected_denials(agent):
    yield
    agent.denials()


def ticket_from(cgroup, user=USER):
    answer = steps.ask({"type": "ticket"}, cgroup, user)
    return answer.get("text") or answer["message"]


def ticket_from_sandbox(*flags):
    with subprocess.Popen([BULKHEAD, "run", "--project", "p", *map(str, flags), "--", "cat", "/proc/self/cgroup", "-"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/", user=USER) as sandbox:
        return ticket_from(sandbox.stdout.readline().strip().removeprefix("0::"))


def start(ticket, account, job=None, number=0, **more):
    """The agent's answer, and what a task and slurmstepd's child can read."""
    job, stepd, task = steps.new_step(job, number=number)
    answer = steps.bind(stepd, job, account=account, needs_ticket=True, ticket=ticket,
                        **{"is_batch": not number, **more})
    reads = [" ".join(attempt(cgroup, read, TOP / name / "file") for name in ("p", "p/open", "q", "other"))
             for cgroup in (task, stepd)]
    assert attempt(stepd, read, "/etc/passwd", user=None) == "ok"
    return answer.get("message") or answer["project"], *reads, job, task


IN_P, IN_Q, NOTHING = "ok ok ENOENT EACCES", "ENOENT ENOENT ok EACCES", "ENOENT ENOENT ENOENT EACCES"


@pytest.mark.parametrize("account", ["q", "unmatched", "backup"])
def test_a_workloads_job_runs_in_its_project_under_any_account(agent, account):
    *first, job, task = start(ticket_from(new_cgroup(project="p")), account)
    assert first == ["p", IN_P, IN_P]
    assert start(ticket_from(task), account, job, 1)[:3] == ("p", IN_P, IN_P)


def test_a_workload_cannot_start_a_step_in_another_projects_job(agent):
    project, task_reads, _, job, _ = start(ticket_from(None), "q")
    assert (project, task_reads) == ("q", IN_Q)
    answer, *reads = start(ticket_from(new_cgroup(project="p")), "q", job, 1)[:3]
    assert "started from a workload of project p" in answer and reads == [NOTHING] * 2


def test_a_job_without_a_good_ticket_gets_nothing(agent):
    ticket = ticket_from(None)
    for bad, cause in ("", "no ticket"), (ticket[:50] + "A" + ticket[50:], "forged"), (".", "forged"), (
            ticket_from(None, USER + 1), "another user's"):
        answer, *reads = start(bad, "q", submit_host="login1")[:3]
        assert cause in answer and reads == [NOTHING] * 2
    assert start("", "q", submit_host="portal2")[:2] == ("q", IN_Q)


def test_a_job_keeps_its_submitters_policy(agent):
    ticket = ticket_from_sandbox("--rw", TOP / "p/open", "--deny", f"{TOP}/p/**/.env")
    narrowed = "EACCES ok ENOENT EACCES"
    *first, job, task = start(ticket, "q")
    assert first == ["p", narrowed, narrowed]
    assert [attempt(task, *call) for call in [(read, TOP / "p/open/.env"), (write, TOP / "p/open/new"),
                                              (os.rename, TOP / "p/open/.env", TOP / "p/open/free")]] == [
        "EACCES", "ok", "EACCES"]
    assert start(ticket_from(task), "q", job, 1)[:3] == ("p", narrowed, narrowed)


def test_a_job_is_believed_only_in_a_scope_that_root_made(agent):
    delegated = new_cgroup()
    sh(f"chown -R {USER} {CGROUPS}{delegated}")
    for maker, job in (USER, None), (None, "666"):
        cgroup = f"{delegated}/{maker}_slurmstepd.scope/job_666"
        child(lambda: os.makedirs(f"{CGROUPS}{cgroup}"), user=maker)
        subprocess.run([BULKHEAD, "run", "--project", "p", "--", "cat", TOP / "other/file"], cwd="/",
                       preexec_fn=lambda: become(cgroup), stderr=subprocess.DEVNULL)
        assert {each["job"] for each in agent.denials()} == {job}


def test_a_sandbox_whose_rules_no_job_could_keep_gets_no_ticket(agent):
    assert "network rules" in ticket_from_sandbox("--no-network")
    assert "the caller is in 2" in ticket_from_sandbox("--ro", TOP / "p", "--", BULKHEAD, "run", "--ro", TOP / "p/open")
