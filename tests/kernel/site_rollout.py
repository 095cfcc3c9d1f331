"""An operator follows docs/rollout.md for thirty labs, while their jobs run."""

import json
import os
import re
import subprocess
from pathlib import Path

import steps
from harness import (BULKHEAD, CGROUPS, REPOSITORY, WORK, attempt, become, bulkhead, child, new_cgroup, outcome, read,
                     sh, stored, succeeds, write)

USERS = {f"user{number:02}": (3000 + number, f"lab-{number:02}") for number in range(1, 31)} | {"ana": (3100, "lab-01")}
PAGE = (REPOSITORY / "docs/rollout.md").read_text()
BLOCKS = re.findall(r"```sh\n(.*?)```", PAGE, re.S)


def make_site():
    """Unix modes keep nobody out, so each refusal is bulkhead's."""
    sh("""mkdir -p /projects/lost+found '/projects/Smith Lab' /projects/lab-01/results /datasets/atlas /scratch
          mkdir -p /usr/share/bulkhead; echo data | tee /projects/lab-01/results/table > /datasets/atlas/index
          chmod 1777 /scratch""")
    Path("/usr/share/bulkhead/template.yaml").write_text((REPOSITORY / "deploy/slurm/template.yaml").read_text())
    with open("/etc/passwd", "a") as passwd:
        for name, (uid, lab) in USERS.items():
            passwd.write(f"{name}:x:{uid}:{uid}::/home/{name}:/bin/sh\n")
            for directory in f"/projects/{lab}", f"/scratch/{name}", f"/home/{name}/code", f"/home/{name}/.ssh":
                os.makedirs(directory, exist_ok=True)
                os.chmod(directory, 0o777)
            for file in "code/a.py", "code/b.py", "code/c.py", "diary", ".ssh/id_ed25519":
                write(f"/home/{name}/{file}")
            write(f"/scratch/{name}/old")
            for directory in f"/home/{name}", f"/scratch/{name}":
                os.chown(directory, uid, uid)
    listing = "".join(f"{lab}|{name}\n" for name, (_, lab) in USERS.items())
    Path("/usr/local/bin/sacctmgr").write_text(f"#!/bin/sh\nprintf '{listing}'\n")
    os.chmod("/usr/local/bin/sacctmgr", 0o755)


def in_job(name, calls):
    uid, lab = USERS[name]
    job, stepd, task = steps.new_step()
    assert "error" not in steps.bind(stepd, job, account=lab, uid=uid)
    return child(lambda: [outcome(*call) for call in calls(job)], task, uid)


def work_of(name):
    lab = USERS[name][1]
    extra = {"lab-02": ["/projects/lab-01/results/table"], "lab-05": ["/datasets/atlas/index"]}.get(lab, [])
    return lambda job: [*((read, path) for path in [f"/home/{name}/code/{each}.py" for each in "abc"] + extra),
                        (write, f"/scratch/{name}/out-{job}"), (write, f"/projects/{lab}/out-{job}")]


def failing_users():
    return [name for name in USERS if set(in_job(name, work_of(name))) != {"ok"}]


def play(block):
    results = [subprocess.run(line, shell=True, capture_output=True, text=True, cwd=WORK)
               for line in block.splitlines()]
    assert [(each.args, each.stderr) for each in results if each.returncode != 0] == []
    return [each.stdout for each in results]


def test_the_page_ends_with_every_lab_enforcing_and_working(node):
    make_site()
    agent = node.use({})
    discover, ownership, logins, audit, learn, enforce, ticket = BLOCKS

    _, listed, status = play(discover)
    assert len(listed.splitlines()) == 31
    assert re.search("lost\\+found is no project.*filesystem's own", status)
    assert re.search("Smith Lab.* is no project.*not valid", status)
    assert in_job("user02", lambda _: [(read, "/projects/lab-01/results/table"), (os.listdir, "/projects/lost+found"),
                                       (os.listdir, "/projects/Smith Lab")]) == ["ENOENT"] * 3

    tried, _, who = play(ownership)
    assert re.search("lab-02 +lab-01 ", tried) and re.search("lab-02 +user02 +read ", who) and "lab-03" not in who
    assert failing_users() == []
    prying = {"user04": "/home/user04/.ssh/id_ed25519", "user06": "/home/user07/code/a.py",
              "user08": "/scratch/user09/old"}
    assert [in_job(name, lambda _: [(read, path)]) for name, path in prying.items()] == [["ok"]] * 3
    assert in_job("user10", lambda _: [(os.listdir, "/scratch"), (os.listdir, "/home/user10")]) == ["ok"] * 2
    agent.denials()

    sh(f"""ln -s {agent.config} /etc/bulkhead; echo 'version: 1' > /etc/bulkhead/agent.yaml
        rm -f /etc/pam.d/sshd /etc/pam.d/cron /etc/pam.d/atd; groupadd -g 4001 lab-01
        mkdir -p {CGROUPS}/user.slice/user-3100.slice""")
    play(logins)
    table = "/projects/lab-01/results/table"
    assert attempt("/user.slice/user-3100.slice", read, table, user=3100) == "ENOENT"
    as_member = ["--reuid=3100", "--regid=3100", "--groups=4001", BULKHEAD]
    assert succeeds(bulkhead(*as_member, "run", "--project", "lab-01", "--", "cat", table, program="setpriv",
                             preexec_fn=lambda: become("/user.slice/user-3100.slice", None))) == "data\n"
    agent.denials()

    assert "lab-30" in play(audit)[0]
    learned = play(learn)[1]
    for line in re.findall("^# learn:.*", PAGE, re.M):
        assert line in learned
    assert not any("learn:" in file.read_text() for file in (agent.config / "projects").glob("*.yaml"))

    preview = play(enforce)[1]
    assert set(re.findall(r"refused +\S+ +(\S+)", preview)) == {*prying.values(), "/scratch", "/home/user10"}
    assert {each["mode"] for each in json.loads(succeeds(bulkhead("project", "list", "--json")))} == {"enforce"}
    assert failing_users() == []
    for name in USERS:
        paths = [path for other in USERS if other != name
                 for path in (f"/home/{other}/code/a.py", f"/scratch/{other}/old")]
        paths += [f"/home/{name}/.ssh/id_ed25519", f"/home/{name}/diary"]
        assert set(in_job(name, lambda _: [(read, path) for path in paths])) == {"EACCES"}
        assert child(lambda: {outcome(read, path) for path in paths}, user=USERS[name][0]) == {"ok"}

    assert in_job("ana", lambda _: [(read, "/datasets/atlas/index")]) == ["EACCES"]
    agent.denials()
    assert re.search(r"lab-01 +undeclared +- +open +read +ana .*/datasets/atlas/index", play(ticket)[0])
    assert in_job("ana", lambda _: [(read, "/datasets/atlas/index")]) == ["ok"]


def test_a_users_rules_hold_in_that_users_sandbox_and_name_no_owner(node):
    """It goes on from the roll-out."""
    uid = USERS["ana"][0]
    own_file = node.agent.config / "projects/lab-01.yaml"
    succeeds(bulkhead("project", "apply", "-", input=own_file.read_text() + "members: {users: [ana, user01]}\n"))
    script = "cat /scratch/ana/old; cat /scratch/user01/old /projects/lab-02"
    for flags in [], ["--ro", "/scratch"], ["--layers", "bpf"]:
        result = bulkhead("run", "--project", "lab-01", *flags, "--", "sh", "-c", script, user=uid)
        assert result.stdout == "changed" and "user01/old: Permission denied" in result.stderr, result.stderr
    assert succeeds(bulkhead("run", "--project", "lab-01", "--user", "ana", "--", "cat",
                             "/scratch/ana/old")) == "changed"
    assert attempt(new_cgroup(project="lab-01"), read, "/scratch/ana/old", user=uid) == "EACCES"
    assert bulkhead("why", "--project", "lab-01", "read", "/scratch/ana/old", user=uid).returncode == 0
    node.agent.denials()

    [denial] = stored("--user", "ana", "--owner-project", "lab-02")[-1:]
    for words in (["why", "--project", "lab-01", "read", "/projects/lab-02"], ["why", "--denial", denial["id"]],
                  ["denials", "--json"], ["who", "/projects/lab-02"]):
        told, told_root = (bulkhead(*words, user=user).stdout.replace("/projects/lab-02", "") for user in (uid, None))
        assert told and "lab-02" not in told and "lab-02" in told_root, words
    assert bulkhead("denials", "--owner-project", "lab-02", user=uid).returncode == 2
    node.clear()
