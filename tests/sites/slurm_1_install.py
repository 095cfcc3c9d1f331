"""The package, the unit and the plugin, under real systemd, munge and Slurm."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import runtimes
from harness import REPOSITORY
from shell import DISK, PACKAGES, as_alice, attempt, eventually, lines_of, put, sh
from slurm import OURS, SCOPE, THEIRS, finished, has_printed, node_state, running_steps, sbatch, set_up, srun

PROBE = f"probe {OURS} {THEIRS} /srv/other/data"


@pytest.fixture(scope="module", autouse=True)
def cluster(guest):
    set_up()


@pytest.fixture(autouse=True)
def node_stays_in_service():
    yield
    sh("scancel --user alice")  # or one failure would fail all that follow
    assert eventually(lambda: (state := node_state()) in ("idle", "drain") and state) == "idle"


@pytest.fixture
def settings():
    def change(text):
        put("/etc/bulkhead/agent.yaml", text)
        sh("systemctl reload bulkhead")

    yield change
    change("version: 1")


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_package_stands_alone_and_its_unit_is_hardened():
    assert sh("systemctl is-enabled bulkhead; systemctl is-active bulkhead") == "enabled\nactive\n"
    assert sh("systemd-analyze verify bulkhead.service 2>&1") == ""
    score = re.search(r"exposure level.*: (\d+\.\d)", sh("systemd-analyze security bulkhead.service"))[1]
    print("exposure", score)
    assert float(score) <= 4.0
    assert "add-root" in sh("man bulkhead") and "--bulkhead-policy" in sh("man bulkhead-slurm")
    complete = """. /usr/share/bash-completion/completions/bulkhead
        COMP_WORDS=(bulkhead {}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _bulkhead bulkhead; echo "${{COMPREPLY[@]}}" """
    assert [sh(complete.format(words)) for words in ("project add-r", "denials --si", "run --project ''")] == [
        "add-root\n", "--since\n", "p q\n"]
    assert (REPOSITORY / "README.md").read_text() == Path("/usr/share/doc/bulkhead/README.md").read_text()


def test_doctor_says_when_jobs_would_run_unconfined():
    def finding():
        return json.loads(sh("bulkhead doctor --json"))["slurm"]

    assert sh("sinfo --version").split()[1][:5] == {"stable": "24.11", "next": "26.05"}[DISK]
    assert finding()["available"] and "AccountingStorageEnforce" in finding()["warnings"][0]
    sh("mv /etc/slurm/plugstack.conf /tmp")
    try:
        assert "jobs run unconfined" in finding()["detail"]
    finally:
        sh("mv /tmp/plugstack.conf /etc/slurm")


def test_two_accounts_of_one_user_are_kept_apart():
    assert sh(as_alice(PROBE)) == "ok ok ok \n"
    script = f"""echo started; until [ -e /tmp/go ]; do sleep 0.5; done
                 {PROBE}; srun {PROBE}; echo $BULKHEAD_PROJECT > made"""
    (p, p_output), (q, q_output) = sbatch("p", script), sbatch("q", script)
    has_printed(p_output, "started") and has_printed(q_output, "started")
    # The account is Slurm's word, not the environment's.
    assert output_of(srun(f"-A q --export=ALL,SLURM_JOB_ACCOUNT=p {PROBE}")) == "ENOENT ok EACCES \n"
    assert output_of(srun(f"-A P {PROBE}")) == "ok ENOENT EACCES \n"
    Path("/tmp/go").touch()
    assert finished(p) == finished(q) == "COMPLETED"
    assert p_output.read_text() == "started\n" + "ok ENOENT EACCES \n" * 2
    assert q_output.read_text() == "started\n" + "ENOENT ok EACCES \n" * 2
    assert sh("cat /srv/export/{p,q}/made") == "p\nq\n"

    denials = lines_of(f"bulkhead denials --json --job {p} --reason cross_project")
    assert {(each["project"], each["owner_project"], each["path"]) for each in denials} == {("p", "q", THEIRS)}
    logged = eventually(lambda: lines_of(f"journalctl -o json BULKHEAD_JOB={p} BULKHEAD_REASON=cross_project"))
    assert {(each["BULKHEAD_PROJECT"], each["BULKHEAD_PATH"]) for each in logged} == {("p", THEIRS)}
    assert THEIRS in sh(f"journalctl -u bulkhead -o cat BULKHEAD_JOB={p} | bulkhead denials --from -")


def test_slurmstepd_does_not_reach_another_project_for_the_job():
    put("/tmp/epilog", f"#!/bin/sh\nprobe {OURS} {THEIRS} > /tmp/epilog.out\n")
    sh("chmod 755 /tmp/epilog")
    output_of(srun("-A p --task-epilog=/tmp/epilog true"))
    assert Path("/tmp/epilog.out").read_text() == "ok ENOENT \n"
    job, _ = sbatch("p", "echo overwritten", f"--output={THEIRS}")
    assert finished(job) == "FAILED"
    assert Path("/srv/export/q/data").read_text() == "q\n"


def test_two_mpi_ranks_reach_each_other():
    program = "from mpi4py.MPI import COMM_WORLD as w; print(w.allreduce(w.rank + 1))"
    launch = "-c 2 mpirun -n 2 --oversubscribe" if DISK == "next" else "-n 2 --mpi=pmix"  # Debian 14's has no PMIx
    assert output_of(srun(f"-A p {launch} python3 -c '{program}'")) == "3\n3\n"


def test_a_job_on_two_nodes_is_confined_on_both():
    sh("systemd-run --unit slurmd-second -p Delegate=yes /usr/sbin/slurmd -D -N second")
    eventually(lambda: sh("sinfo -h -n second -o %t") == "idle\n")
    result = srun(f"-A p -p both -N 2 sh -c 'echo $SLURMD_NODENAME $({PROBE})'")
    assert sorted(output_of(result).splitlines()) == ["guest ok ENOENT EACCES", "second ok ENOENT EACCES"]
    sh("systemctl stop slurmd-second")


def test_apptainer_runs_in_a_job():
    runtimes.prepare()
    put("/opt/contain", runtimes.command("apptainer"))
    assert output_of(srun("-A p sh /opt/contain")) == runtimes.CONFINED


def test_a_job_has_its_own_paths():
    sh(as_alice("mkdir /scratch/999; touch /scratch/999/data ~/data"))
    job, output = sbatch("p", """until [ -e /tmp/go-$SLURM_JOB_ID ]; do sleep 0.5; done; cd /scratch
        echo x > $SLURM_JOB_ID/new; probe $SLURM_JOB_ID/new 999/data ~/data; bulkhead denials --json | wc -l""")
    sh(as_alice(f"mkdir /scratch/{job}; touch /tmp/go-{job}"))
    assert finished(job) == "COMPLETED"
    assert output.read_text() == "ok EACCES ok \n1\n"
    # A link that a user plants under the next job's name leads nowhere.
    sh(as_alice(f"ln -s /srv/other /scratch/{int(job) + 1}"))
    assert output_of(srun("-A p sh -c 'probe /scratch/$SLURM_JOB_ID/data; echo $SLURM_JOB_ID'")) == (
        f"EACCES \n{int(job) + 1}\n")


def test_a_policy_narrows_the_job_and_its_steps():
    put("/home/alice/narrow.yaml", """filesystem_policy:
        {include: [system, slurm], read_only: ["${HOME}", /srv/other], read_write: ["/tmp/${JOB_ID}"]}""")
    job, output = sbatch("p", f"export TMPDIR=/tmp/$SLURM_JOB_ID; touch $TMPDIR/ok; {PROBE}; srun {PROBE}",
                         "--hold --bulkhead-policy=/home/alice/narrow.yaml")
    sh(as_alice(f"mkdir /tmp/{job}; scontrol release {job}"))
    assert finished(job) == "COMPLETED"
    assert output.read_text() == "EACCES ENOENT EACCES \n" * 2
    assert Path(f"/tmp/{job}/ok").exists()
    assert output_of(srun(f"-A p --bulkhead-policy=narrow.yaml {PROBE}")) == "EACCES ENOENT EACCES \n"
    refused = srun("-A p --bulkhead-policy=missing.yaml echo ran")
    assert (refused.returncode, refused.stdout) == (125, "") and "missing.yaml" in refused.stderr


@pytest.mark.parametrize("end", ["scancel", "exit"])
def test_a_sandbox_stays_in_its_job_and_dies_with_it(end):
    inner = f"grep -o 'scope/.*' /proc/self/cgroup; {PROBE}; setsid sleep 4321 & echo started"
    job, output = sbatch("p",
                         f"""exec bulkhead run --rw /tmp -- bash -c "{inner}; {'wait' if end == 'scancel' else ''}" """)
    has_printed(output, "started")
    name = re.fullmatch(rf"scope/(job_{job}|s\w{{13}})/step_batch/user/task_\w+/bulkhead-\w+\nEACCES ENOENT EACCES \n"
                        "started\n", output.read_text())[1]
    if end == "scancel":
        assert (SCOPE / name).exists()
        sh(as_alice(f"scancel {job}"))
    assert finished(job) == {"scancel": "CANCELLED", "exit": "COMPLETED"}[end]
    assert attempt("pgrep -fx 'sleep 4321'").stdout == ""
    eventually(lambda: not (SCOPE / name).exists())
    assert lines_of(f"bulkhead denials --json --job {job} --reason cross_project")


def test_kill_ends_a_job_with_its_sandbox():
    job, output = sbatch("p", "sleep 4321 & exec bulkhead run --ro /opt -- bash -c 'echo started; sleep 4321'")
    has_printed(output, "started")
    assert {(each["kind"], each["job"], each["user"]) for each in lines_of("bulkhead ps --json --project p")} >= {
        ("job", job, "alice"), ("sandbox", job, "alice")}
    sh(f"bulkhead kill --project p --job {job}")
    assert attempt("pgrep -fx 'sleep 4321'").stdout == ""
    assert finished(job) != "COMPLETED"


def test_the_site_chooses_what_an_unmatched_job_gets(settings):
    assert output_of(srun(f"-A nobody {PROBE}")) == "ENOENT ENOENT ok \n"
    settings("{unmatched_jobs: left_alone, guard: [/system.slice/*slurmstepd.scope/job_*]}")
    assert output_of(srun(f"-A nobody {PROBE}")) == "ok ok ok \n"
    settings("{unmatched_jobs: refused, exempt: {slurm_accounts: [backup]},"
             " guard: [/system.slice/*slurmstepd.scope/job_*]}")
    assert output_of(srun(f"-A backup {PROBE}")) == "ok ok ok \n"
    assert output_of(srun(f"-A p {PROBE}")) == "ok ENOENT EACCES \n"
    refused = srun("-A nobody echo ran")
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "no project matches the account nobody" in refused.stderr
    job = sh(as_alice("sbatch --parsable -A nobody --wrap 'echo ran'")).strip()
    assert finished(job) == "FAILED"
    assert re.fullmatch("bulkhead: .*no project matches.*\n", Path(f"/home/alice/slurm-{job}.out").read_text())


def test_a_job_waits_for_the_agent_and_fails_without_it():
    jobs = [sbatch("p", PROBE, f"--hold --output=/tmp/{name}")[0] for name in ("failed", "delayed")]
    sh(f"systemctl stop bulkhead; scontrol release {jobs[0]}")
    refused = srun("-A p echo ran")
    assert (refused.returncode, refused.stdout) == (125, "") and "no agent answers" in refused.stderr
    assert finished(jobs[0]) == "FAILED" and "no agent answers" in Path("/tmp/failed").read_text()
    eventually(lambda: not running_steps())
    sh(f"""cd /etc/slurm/plugstack.conf.d; sed -i 's/$/ wait=5m/' bulkhead.conf; scontrol release {jobs[1]}""")
    with subprocess.Popen(as_alice(f"srun -A p {PROBE}"), shell=True, stdout=subprocess.PIPE, text=True) as waiting:
        eventually(running_steps)
        sh("systemctl start bulkhead")
        assert waiting.stdout.read() == "ok ENOENT EACCES \n"
    assert finished(jobs[1]) == "COMPLETED" and Path("/tmp/delayed").read_text() == "ok ENOENT EACCES \n"
    sh("ln -sf /usr/share/bulkhead/plugstack.conf /etc/slurm/plugstack.conf.d/bulkhead.conf")


def test_a_job_waits_for_slurmctld():
    """The agent's absence holds the job just before it asks for its account."""
    job, _ = sbatch("p", PROBE, "--hold --output=/tmp/waited")
    sh("systemctl stop bulkhead; cd /etc/slurm/plugstack.conf.d; sed -i 's/$/ wait=10m/' bulkhead.conf")
    eventually(lambda: not running_steps())
    sh(f"scontrol release {job}")
    eventually(running_steps)
    sh("systemctl stop slurmctld; systemctl start bulkhead")
    eventually(lambda: "bulkhead: waiting: slurmctld" in Path("/var/log/slurm/guest.log").read_text())
    sh("systemctl start slurmctld; ln -sf /usr/share/bulkhead/plugstack.conf /etc/slurm/plugstack.conf.d/bulkhead.conf")
    assert finished(job) == "COMPLETED"
    assert Path("/tmp/waited").read_text() == "ok ENOENT EACCES \n"


def test_restarts_and_an_upgrade_leave_no_gap():
    job, output = sbatch("p", f"""until [ -e /tmp/stop ]; do
        : < {OURS} || echo lost; [ ! -e {THEIRS} ] || echo leaked; : < ~/.bashrc || echo lost
        [ -n "$began" ] || echo ${{began:=started}}; read -t 0.05 <> <(:) || true
        done 2>&1; srun probe {THEIRS}/late""")
    has_printed(output, "started")

    def main_process():
        return sh("systemctl show -P MainPID bulkhead").strip()

    for action in ("systemctl restart bulkhead", "systemctl kill -s KILL bulkhead",
                   f"apt-get install -y {PACKAGES}/later/bulkhead_*.deb"):
        before = main_process()
        sh(action)
        eventually(lambda: main_process() != before and attempt("bulkhead status").returncode == 0)
    Path("/tmp/stop").touch()
    assert finished(job) == "COMPLETED"
    assert output.read_text() == "started\nENOENT \n"
    assert sh("dpkg-query -W -f '${Version}' bulkhead").endswith("-2")
    assert lines_of(f"bulkhead denials --json --job {job} --path {THEIRS}/late")
