"""The same node after a reboot, and then without the package."""

import json
from pathlib import Path

from shell import attempt, eventually, lines_of, put, sh
from slurm import OURS, THEIRS, as_alice, node_state, srun


def test_the_node_enforces_before_it_takes_jobs():
    moments = [int(sh(f"systemctl show -P {name}TimestampMonotonic {unit}")) for name, unit in [
        ("ActiveEnter", "projects.mount"), ("ExecMainStart", "bulkhead"), ("ActiveEnter", "bulkhead"),
        ("ExecMainStart", "slurmd")]]
    assert 0 < moments[0] and moments == sorted(moments)
    assert lines_of("bulkhead denials --json --reason cross_project"), "the store outlasts a reboot"
    eventually(lambda: node_state() == "idle")
    assert srun(f"-A p probe {OURS} {THEIRS}").stdout == "ok ENOENT \n"


def test_the_gateways_unit_knows_a_job_by_its_cgroup():
    put("/etc/systemd/system/bulkhead-gateway.service.d/site.conf",
        "[Service]\nUser=alice\nEnvironment=ROOT=/projects\n")
    sh("systemctl daemon-reload; systemctl start bulkhead-gateway")
    fetch = "curl -s 127.0.0.1:9465/p/q/raw/q/data"
    eventually(lambda: attempt(fetch).stdout == "q\n")
    assert srun(f"-A q {fetch}").stdout == "q\n"
    assert json.loads(srun(f"-A p {fetch}").stdout) == {
        "error": "project_mismatch", "caller_project": "p", "path_project": None}


def test_purging_detaches_the_programs():
    sh("mkdir /sys/fs/cgroup/bound; bulkhead bind --project p /bound")
    bound = f"echo 0 > /sys/fs/cgroup/bound/cgroup.procs; {as_alice(f'probe {THEIRS}')}"
    assert sh(bound) == "ENOENT \n"
    sh("apt-get purge -y bulkhead")
    assert sh(bound) == "ok \n"
    assert [path for path in Path("/sys/fs/bpf").rglob("*") if not path.is_dir() and "bulkhead" in path.parts] == []
    assert attempt("systemctl is-active bulkhead").stdout == "inactive\n"
    assert srun(f"-A p probe {OURS} {THEIRS}").stdout == "ok ok \n"
