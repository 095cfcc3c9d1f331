"""One user's two projects on one node, under the real Slurm, sshd, cron and systemd. The node is its own login node."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from shell import DISK, as_alice, attempt, eventually, lines_of, put, sh
from slurm import OURS, SLURM_CONF, THEIRS, finished, has_printed, node_state, sbatch, set_up, srun

PROBE = f"probe {OURS} {THEIRS}"
IN_P, IN_Q, IN_NONE = "ok ENOENT \n", "ENOENT ok \n", "ENOENT ENOENT \n"
# The second slurmd has an address, a host name and a /tmp of its own. Its steps take its own port for that of a
# node that names none.
CONFIGURATION = SLURM_CONF.replace("SlurmctldHost=guest", "SlurmctldHost=guest(10.9.0.1)").replace(
    "NodeName=guest", "NodeName=guest NodeAddr=10.9.0.1 Port=6818").replace(
    "NodeHostname=guest", "NodeAddr=10.9.0.2").replace("MessageTimeout=60", "MessageTimeout=30")
SSH = "ssh -o StrictHostKeyChecking=no -o LogLevel=error -i /root/key"
WITHOUT_PLUGIN = "SLURM_CONF=/opt/bare/slurm.conf"  # as a client that a workload brings


@pytest.fixture(scope="module", autouse=True)
def cluster(guest):
    sh("""ip netns add second; ip link add wire type veth peer name wire netns second
        ip address add 10.9.0.1/24 dev wire; ip link set wire up; ip route add 10.9.1.0/24 dev wire
        ip -n second address add 10.9.0.2/24 dev wire; ip -n second address add 10.9.1.2/24 dev wire
        ip -n second link set wire up; ip -n second link set lo up; echo 10.9.0.2 second >> /etc/hosts""")
    put("/opt/bare/slurm.conf", CONFIGURATION + "PlugStackConfig=/opt/bare/none.conf\n")
    set_up(CONFIGURATION, "network: {allow: []}\n")
    put("/etc/bulkhead/agent.yaml", "logins: guarded")
    sh("""ssh-keygen -q -t ed25519 -N '' -f /root/key; ssh-keygen -A; usermod -p '*' -s /bin/bash alice
        groupadd -U alice p; groupadd -U alice q
        for user in root alice; do install -D -o $user /root/key.pub $(eval echo ~$user)/.ssh/authorized_keys; done
        systemctl reload bulkhead; systemctl start ssh cron; bulkhead status""")


@pytest.fixture(autouse=True)
def node_stays_in_service():
    yield
    sh("scancel --user alice")
    assert eventually(lambda: (state := node_state()) in ("idle", "drain") and state) == "idle"


def login(script, user="alice"):
    return attempt(f"{SSH} {user}@localhost {shlex.quote(script)}")


def output_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_two_jobs_of_one_user_do_not_reach_each_other():
    put("/opt/serve.py", """import http.server, socket, sys
from multiprocessing import shared_memory
memory = shared_memory.SharedMemory("weights", True, 10)
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 6006))
server = http.server.HTTPServer(("", 6006), http.server.SimpleHTTPRequestHandler)
print("serving", flush=True)
server.serve_forever()""")
    put("/opt/visit",
        """curl -s 10.0.0.1:6006/data || echo no http; (echo > /dev/udp/10.9.0.1/6006) 2>/dev/null && echo udp
        pgrep -fc '[t]oken-of-p'; probe /dev/shm/weights""")
    _, output = sbatch("p", "exec python3 /opt/serve.py token-of-p")
    has_printed(output, "serving")
    assert output_of(srun("-A q bash /opt/visit")) == "no http\n0\nEACCES \n"
    assert output_of(srun("-A p bash /opt/visit")) == "p\nudp\n1\nok \n"
    with subprocess.Popen(f"exec {SSH} -N -L 7007:localhost:6006 alice@localhost", shell=True) as tunnel:
        try:
            eventually(lambda: attempt("curl -s localhost:7007/data").stdout == "p\n")
        finally:
            tunnel.terminate()


def test_mpi_runs_over_both_nodes_under_network_allow():
    slurmd = "echo second > /proc/sys/kernel/hostname; exec /usr/sbin/slurmd -D -N second"
    sh("systemd-run --unit slurmd-second -p Delegate=yes -p NetworkNamespacePath=/run/netns/second -p PrivateTmp=yes "
       f"unshare --uts sh -c '{slurmd}'")
    eventually(lambda: sh("sinfo -h -n second -o %t") == "idle\n")
    put("/opt/ranks.py", "from mpi4py.MPI import COMM_WORLD as w; print(w.allreduce(w.rank + 1))")
    # Debian 14's Slurm has no PMIx. Its mpirun starts a daemon on the other node with srun.
    launch = "mpirun -n 2 --map-by node" if DISK == "next" else "srun --mpi=pmix"
    job, output = sbatch("p", f"""export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=10.9.0.0/24
        export PRTE_MCA_prte_if_include=10.9.0.0/24; timeout 120 {launch} python3 /opt/ranks.py
        (: < /dev/tcp/10.9.1.2/22) 2>&1 | head -1""",
                         "-p both -N 2")
    assert finished(job) == "COMPLETED", output.read_text()
    assert re.search(r"^3\n3\n.*not permitted\n", output.read_text(), re.M), output.read_text() + sh(
        f"bulkhead denials --job {job}; tail -n 20 /var/log/slurm/{{guest,second}}.log")
    assert "refused" in attempt(": < /dev/tcp/10.9.1.2/22").stderr
    assert "10.9.1.2:22" in {each["path"] for each in lines_of(f"bulkhead denials --json --job {job}")}
    sh("systemctl stop slurmd-second")


def submitted_by(command):
    """Waits for the job whose id the command prints last."""
    job = output_of(command).split()[-1]
    return job, finished(job)


def test_what_a_job_or_a_sandbox_submits_stays_in_its_project():
    script = f"/usr/local/bin/{PROBE}; srun /usr/local/bin/{PROBE}; env | grep -c TICKET; true"
    submit = f"sbatch --parsable -A q -D /projects/p --export=NIL -o /projects/p/%j --wrap '{script}'"
    for command in srun(f"-A p {submit}"), login(f"bulkhead run --project p -- {submit}"):
        job, state = submitted_by(command)
        assert (state, Path(f"/srv/export/p/{job}").read_text()) == ("COMPLETED", IN_P * 2 + "0\n")
    refused = login(f"bulkhead run --project p -- srun -D / -A q {PROBE}")
    assert (refused.returncode, refused.stdout) == (125, "") and "workload of project p" in refused.stderr
    allocate = f"salloc -Q -A p bash -c 'env | grep -c TICKET; srun -D / {PROBE}'"
    assert output_of(login(f"bulkhead run --project p -- {allocate}")) == "0\n" + IN_P
    assert output_of(login(f"srun -A q {PROBE}")) == IN_Q


def test_a_client_of_its_own_gains_nothing():
    victim, output = sbatch("q", "echo started; exec srun sleep 1000")
    pending, _ = sbatch("q", "./work", "--hold")
    has_printed(output, "started")
    put("/opt/epilog", f"#!/bin/sh\ncat {THEIRS} > /tmp/stolen")
    sh("chmod 755 /opt/epilog")
    inside = "bulkhead run --project p -- env -C /"
    job, state = submitted_by(login(f"{inside} {WITHOUT_PLUGIN} sbatch --parsable -A q -o {THEIRS} /opt/epilog"))
    assert state == "FAILED" and "no ticket" in sh(f"scontrol show job {job}")
    for client in "", WITHOUT_PLUGIN:
        refused = login(f"{inside} {client} srun --overlap --jobid {victim} --task-epilog /opt/epilog cat {THEIRS}")
        assert (refused.returncode, refused.stdout) == (125, "")
    for command in (f"scontrol update job={pending} WorkDir=/tmp", f"sattach {victim}.0",
                    f"sbcast -f -j {victim} /etc/passwd {THEIRS}"):
        login(f"{inside} timeout -s KILL 10 {command}")
    assert {each["exe"] for each in lines_of("bulkhead denials --json --reason slurm_request")} - {None} == {
        f"/usr/bin/{name}" for name in ("scontrol", "sattach", "sbcast")}
    assert "WorkDir=/projects/q" in sh(f"scontrol show job {pending}")
    assert Path("/srv/export/q/data").read_text() == "q\n" and not Path("/tmp/stolen").exists()
    output_of(login(f"scontrol update job={pending} WorkDir=/tmp"))


def test_a_policy_cannot_be_dropped():
    sh("install -d -o alice /srv/export/p/open")
    put("/opt/narrow.yaml",
        "filesystem_policy: {include: [system, slurm], read_only: [/opt], read_write: [/projects/p/open]}")
    put("/opt/epilog", f"#!/bin/sh\n{PROBE} > /projects/p/open/epilog")
    sh("chmod 755 /opt/epilog")
    put("/opt/drop", f"""#!/bin/bash
        unset BULKHEAD_JOB_POLICY; cd /projects/p/open; srun --task-epilog /opt/epilog {PROBE}; cat epilog
        srun --output {OURS} true 2>/dev/null
        sbatch -Q --wait -A p -o again --wrap '{PROBE}'; cat again; rm epilog again""")
    narrowed = "EACCES ENOENT \n" * 3
    submit = "env TMPDIR=/projects/p/open sbatch --parsable -A p -D /projects/p/open -o %j"
    for command in (f"{submit} --bulkhead-policy /opt/narrow.yaml",
                    f"bulkhead run --project p --policy /opt/narrow.yaml -- {submit}"):
        job, state = submitted_by(login(f"{command} /opt/drop"))
        assert (state, Path(f"/srv/export/p/open/{job}").read_text()) == ("COMPLETED", narrowed)
    assert Path("/srv/export/p/data").read_text() == "p\n"


def test_arrays_dependencies_and_requeues_work_from_a_job():
    job, output = sbatch("p", f"""array=$(sbatch --parsable -A p -a 1-2 -o array-%a --wrap '{PROBE}')
        sbatch -Q --wait -A p -d afterok:$array -o last --open-mode append \\
            --wrap '{PROBE}; [ -n "$SLURM_RESTART_COUNT" ] || {{ scontrol requeue $SLURM_JOB_ID; sleep 100; }}'
        squeue -h -j $SLURM_JOB_ID -o %t""")
    last = Path("/srv/export/p/last")
    has_printed(last, IN_P)
    # A requeued job would wait for its old credentials to expire.
    again = eventually(lambda: sh("squeue -h -t PD -o %i").strip())
    sh(f"scontrol update job={again} StartTime=now")
    eventually(lambda: last.read_text().count(IN_P) == 2)
    assert (finished(job), output.read_text()) == ("COMPLETED", "R\n")
    assert sh("cat /srv/export/p/array-[12]") == IN_P * 2


def test_ssh_sftp_and_rsync_see_a_project_only_once_they_enter_it():
    assert output_of(login(f"{PROBE}; bulkhead run --project p -- {PROBE}")) == IN_NONE + IN_P
    assert output_of(login("ls /projects/p 2>&1 | grep -c 'No such'; true", "root")) == "0\n"
    sftp = f"echo get {OURS} /tmp/got | {SSH.replace('ssh', 'sftp')} -b -"
    assert attempt(f"{sftp} alice@localhost").returncode != 0 and not Path("/tmp/got").exists()
    sh(f"""{sftp} -s '/usr/bin/bulkhead run --project p -- /usr/lib/openssh/sftp-server' alice@localhost
        rsync -e '{SSH}' --rsync-path 'bulkhead run --project p -- rsync' alice@localhost:{OURS} /tmp/synced""")
    assert sh("cat /tmp/got /tmp/synced") == "p\np\n"


def test_logins_stay_guarded_while_the_agent_is_down_and_after():
    cron = Path("/tmp/cron")
    sh(as_alice("crontab -"), input=f"* * * * * /usr/local/bin/{PROBE} > {cron}.new; mv {cron}.new {cron}\n")
    everywhere = f"{PROBE}; systemd-run --user -q --pipe --wait {PROBE}"
    for action, entered in ("stop", IN_NONE), ("start", IN_P):
        sh(f"systemctl {action} bulkhead")
        cron.unlink(missing_ok=True)
        assert output_of(login(everywhere)) == IN_NONE * 2
        assert login(f"bulkhead run --project p -- {PROBE}").stdout in (entered, "" if action == "stop" else entered)
        assert eventually(cron.exists) and cron.read_text() == IN_NONE
    sh("crontab -r -u alice; pam-auth-update --disable systemd")  # as beside pam_slurm_adopt
    assert re.fullmatch(IN_NONE + r"0::/system.slice/ssh.service/bulkhead-login-\d+\n",
                        output_of(login(f"{PROBE}; cat /proc/self/cgroup")))


def test_only_root_gets_in_while_nothing_enforces_and_the_package_takes_its_module_along():
    sh("systemctl stop bulkhead; bulkhead detach")
    assert "ran" not in login("echo ran").stdout
    sh("mv /usr/lib/*/bulkhead/pam_bulkhead.so /root")
    assert output_of(login("echo ran", "root")) == "ran\n"
    sh("apt-get purge -y bulkhead")
    assert output_of(login(PROBE)) == "ok ok \n"
