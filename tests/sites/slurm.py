"""A cluster of two nodes in one guest, whose projects lie on NFS. One user has the Unix rights to all of them."""

from pathlib import Path

from harness import REPOSITORY
from shell import DISK, as_alice, attempt, eventually, install_package, put, sh

SCOPE = Path("/sys/fs/cgroup/system.slice/guest_slurmstepd.scope")
SLURM_CONF = """ClusterName=test
SlurmctldHost=guest
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd/%n
SlurmdLogFile=/var/log/slurm/%n.log
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectTypeParameters=CR_CPU
PrologFlags=Contain
ReturnToService=2
MessageTimeout=60
AuthInfo=ttl=900,cred_expire=900
BatchStartTimeout=120
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=guest CPUs=8
NodeName=second NodeHostname=guest Port=6820 CPUs=8
PartitionName=all Nodes=guest Default=YES State=UP
PartitionName=both Nodes=guest,second State=UP
""" + "AuthType=auth/slurm\nCredType=cred/slurm\n" * (DISK == "next")
# Prints the errno of reading each of its arguments.
PROBE = """#!/bin/bash
for path; do
    case $({ : < "$path"; } 2>&1) in
    "") printf 'ok ' ;; *"No such"*) printf 'ENOENT ' ;; *denied) printf 'EACCES ' ;; *) printf 'other ' ;;
    esac
done
echo
"""
OURS, THEIRS = "/projects/p/data", "/projects/q/data"


def set_up(configuration=SLURM_CONF, more=""):
    put("/etc/slurm/slurm.conf", configuration)
    put("/etc/exports", "/srv/export localhost(rw,fsid=0,root_squash,no_subtree_check)\n")
    put("/etc/fstab", "localhost:/ /projects nfs4 _netdev,x-systemd.requires=nfs-server.service 0 0\n")
    put("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n")
    put("/usr/local/bin/probe", PROBE)
    sh("""chmod 755 /usr/local/bin/probe; useradd -m alice; mkdir -p /projects /srv/export/{p,q} /scratch /srv/other
           for name in p q; do echo $name > /srv/export/$name/data; done; echo other > /srv/other/data
           chown -R alice: /srv/export/*; chmod 700 /srv/export/*; chmod 1777 /scratch
           systemctl daemon-reload; systemctl enable --now nfs-server; systemctl start projects.mount
           head -c 1024 /dev/urandom | install -m 600 -o slurm /dev/stdin /etc/slurm/slurm.key""")
    install_package()
    template = (REPOSITORY / "deploy/slurm/template.yaml").read_text()
    sh("bulkhead project apply -",
       input=template.replace("mode: ownership", "mode: enforce").replace("[/tmp",
                                                                          '[/tmp, "/scratch/${JOB_ID}", "${HOME}"')
       .replace("mpi]", "mpi, containers]") + more)
    sh("systemctl enable --now munge slurmctld slurmd")
    eventually(lambda: node_state() == "idle")


def node_state():
    return attempt("sinfo -h -p all -o %t").stdout.strip()


def running_steps():
    """An ended step's cgroup may stay: before 24.11.6, Slurm can drop privileges as it removes one (ticket 22736)."""
    return [path for path in SCOPE.glob("*/step_*") if "populated 1" in attempt(f"cat {path}/cgroup.events").stdout]


def srun(arguments):
    return attempt(as_alice(f"srun {arguments}"))


def sbatch(account, script, flags=""):
    """Returns the job's id and its output file, which lies in its project."""
    job = sh(as_alice(f"cd /projects/{account}; sbatch --parsable -A {account} {flags}"),
             input=f"#!/bin/bash\n{script}\n").strip()
    return job, Path(f"/srv/export/{account}/slurm-{job}.out")


def finished(job):
    """Waits for the job's end, and returns its state."""
    eventually(lambda: sh(f"squeue -h -t all -j {job} -o %t").strip() not in ("PD", "R", "CF", "CG"))
    return sh(f"squeue -h -t all -j {job} -o %T").strip()


def has_printed(output, text):
    return eventually(lambda: output.exists() and text in output.read_text())
