"""Templates, advice, tickets and history, with no agent. tests/kernel/site_rollout.py has real jobs."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from postgres import Store

USERS = {"ana": 3001, "ben": 3002, "cho": 3003}


class Labs:
    """Three labs of one template, and three users in a password file of its own."""

    def __init__(self, binary, execute, top):
        self.binary, self.execute, self.top = binary, execute, top
        self.folder = top / "config/projects"
        self.store = Store(top / "state", "n1")

    def run(self, *words, **options):
        environment = {"PATH": "/usr/bin:/bin", "BULKHEAD_SOCKET": f"{self.top}/no-agent.sock", "TZ": "UTC-9",
                       "BULKHEAD_CONFIG": f"{self.top}/config"}
        reads_store = words[0] in ("denials", "learn") or "--denial" in words
        return self.execute("unshare", "-Urm", "sh", "-c", 'mount --bind passwd /etc/passwd && exec "$@"', "sh",
                            self.binary, *words, *["--state-dir", self.top / "state"] * reads_store, env=environment,
                            **options)

    def __call__(self, *words, **options):
        result = self.run(*words, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.replace(str(self.top), "")

    def show(self, name):
        return json.loads(self("project", "show", name, "--json"))

    def rules(self, name):
        return {(each["rights"], each["path"]) for each in self.show(name)["rules"]}

    def files(self):
        return {file.name: file.read_bytes() for file in self.folder.glob("*.yaml")}

    def deny(self, project, user, *paths, **fields):
        self.store.add([{"project": project, "uid": USERS[user], "job": f"{USERS[user]}0", "enforced": 0,
                         "path": f"{self.top}/{path}", **fields} for path in paths])


@pytest.fixture
def labs(binary, execute, sh, top):
    sh(f"""mkdir -p config/projects state labs/a/results labs/b labs/c data/atlas data/other
           for user in ana ben cho; do mkdir -p home/$user/.ssh home/$user/code scratch/$user; done; chmod 777 state
           printf '%s\\n' 'discover: {top}/labs/${{PROJECT}}' 'mode: ownership # for now' \
               'members: {{users: [ana]}}' > config/projects/labs.yaml""")
    made = Labs(binary, execute, top)
    (top / "passwd").write_text("root:x:0:0::/root:/bin/sh\n" + "".join(
        f"{name}:x:{uid}:{uid}::{top}/home/{name}:/bin/sh\n" for name, uid in USERS.items()))
    os.chmod(top, 0o755)
    return made


def test_case_98_a_changed_lab_follows_its_template(labs, top):
    labs("project", "share", "a", top / "labs/a/results", "--with", "b")
    labs("project", "set-mode", "b", "audit")
    assert labs.files()["b.yaml"].decode() == f'version: 1\nname: "b"\nfollows: {top}/labs\nmode: audit\n'
    turned = labs.run("project", "set-mode", f"{top}/labs/", "enforce")
    assert re.findall(r"(\w+) does not follow", turned.stderr) == ["b"] and b"# for now" in labs.files()["labs.yaml"]
    with open(labs.folder / "labs.yaml", "a") as template:
        template.write(f"filesystem_policy: {{deny: [{top}/data]}}\n")
    assert [labs.show(name)["mode"] for name in "abc"] == ["enforce", "audit", "enforce"]
    assert [labs.rules(name) for name in "abc"] == [{("deny", "/data")}] * 3
    assert labs.run("project", "allow", "a", top / "data").returncode == 2
    labs("project", "follow", "b")
    assert labs.show("b")["mode"] == "enforce"


def test_a_copy_of_the_last_release_is_named_and_joined_again(labs, top):
    labs("project", "apply", "-",
         input=f"""{{name: a, roots: [{top}/labs/a], mode: ownership, members: {{users: [ben]}},
        shares: [{{path: {top}/labs/a/results, with: [b]}}], filesystem_policy: {{read_only: [{top}/data]}}}}""")
    checked = labs.run("check", top / "config")
    assert "`bulkhead project follow a`" in checked.stdout + checked.stderr
    labs("project", "follow", "a")
    labs("project", "set-mode", top / "labs", "enforce")
    shown = labs.show("a")
    assert (shown["mode"], shown["users"], len(shown["shares"])) == ("enforce", ["ana", "ben"], 1)
    assert labs.rules("a") == {("read_only", "/data")}
    checked = labs.run("check", top / "config")
    assert "follow" not in checked.stdout + checked.stderr


def test_case_99_learn_grants_only_the_users_own_and_no_keys(labs):
    for user in "ana", "ben":
        labs.deny("a", user, *(f"home/{user}/code/{name}" for name in "xyz"), f"home/{user}/.ssh/config",
                  f"home/{user}")
        labs.deny("a", user, f"scratch/{user}/out", f"home/{user}/.bashrc", access="write")
    labs.deny("a", "ana", "home/cho/code/x", "scratch/cho/x", "scratch", "home", "labs/b/file", "data/atlas/x")
    labs.deny("a", "ben", "home/ben/in-a-pod", pod="web")
    granted, withheld = labs("learn", "--project", "a").split("Not granted:")
    assert re.findall(r"learn:   (.*)", granted) == [
        "read_write /scratch/${USER}/out (2 denials, 2 jobs, 2 users)",
        "read_only ${HOME}/code (6 denials, 2 jobs, 2 users)", "read_only /data/atlas/x (1 denial, 1 job, 1 user)"]
    for line in ("/home/ana/.ssh/config: it holds keys", "/home/ben: it is a whole home",
                 "/home/cho/code/x: it is cho's",
                 "/scratch/cho/x: it is cho's", "/scratch: it holds users' own", "/home: it holds users' homes",
                 "/labs/b: it is project b's", "/home/ana/.bashrc: it holds start-up", "do not hold for a pod"):
        assert line in withheld


def test_case_100_a_template_learns_and_the_result_applies(labs, top):
    for lab, user in zip("abc", USERS):
        labs.deny(lab, user, "data/atlas", f"home/{user}/code", f"data/by-lab/{lab}")
        labs.deny(lab, user, "data/long-ago", age=8 * 86400)
    labs.deny("b", "ben", "data/other", "data/by-lab/a")
    labs("learn", "--template", top / "labs", "--since", "7d", "-o", "learned.yaml")
    text = (top / "learned.yaml").read_text()
    for end in "\r", "\r\n", "\n":
        (top / "learned.yaml").write_bytes(f"\ufeff# reviewed\n{text}".replace("\n", end).encode())
        labs("project", "apply", "learned.yaml")
    common = {("read_only", "/data/atlas"), ("read_only", "${HOME}/code")}
    assert labs.rules("a") == common | {("read_only", "/data/by-lab/a")}
    assert labs.rules("b") == common | {("read_only", "/data/by-lab/b"), ("read_only", "/data/other")}
    assert sorted(labs.files()) == ["b.yaml", "labs.yaml"] and not re.search(b"learn:", b"".join(labs.files().values()))
    assert "no new rule" in labs("learn", "--template", top / "labs", "--since", "7d")


def test_cases_101_and_106_why_advises_the_users_own_directory(labs, top):
    labs.deny("a", "ana", "scratch/ana/new", operation="mkdir", access="write")
    labs.deny("a", "ana", "scratch/ben/file")
    for words in ["--denial", "1"], ["--project", "a", "write", top / "scratch/ana/new"]:
        result = labs.run("why", *words)
        assert result.returncode == 1 and f"bulkhead project allow a '{top}/scratch/${{USER}}' --rw\n" in result.stdout
    assert "none is advised" in labs.run("why", "--denial", "2").stdout
    assert labs.run("why", "--denial", "3").returncode == 2


def test_allow_opens_no_more_than_it_is_told(labs, top):
    for path in "home", "home/ana", "home/ana/.ssh", "scratch":
        assert "--literal" in labs.run("project", "allow", "a", top / path).stderr
    labs("project", "allow", "a", f"{top}/scratch/ana/")
    labs("project", "allow", "a", top / "scratch/ben", "--rw")
    labs("project", "allow", "a", top / "home/ana/code", "--literal")
    assert labs.rules("a") == {("read_write", "/scratch/${USER}"), ("read_only", "/home/ana/code")}


def test_case_102_show_has_the_origin_of_each_line(labs, top):
    labs("project", "allow", top / "labs", "${HOME}/code")
    labs("project", "share", "a", top / "labs/a/results", "--with", "b")
    labs("project", "allow", "b", top / "data")
    rows = [re.split("  +", line)
            for line in labs("project", "show", "b").replace("/config/projects/", "").splitlines()]
    for row in (["mode", "ownership", "labs.yaml"], ["receives", "/labs/a/results from a", "a.yaml"],
                ["read_only", "${HOME}/code (only for Slurm jobs and sandboxes)", "labs.yaml"],
                ["read_only", "/data", "b.yaml"], ["users", "ana", "labs.yaml"]):
        assert row in [[*each[:2], each[2].split(":")[0]] for each in rows]


def test_case_103_a_ticket_is_found_by_a_name_and_a_local_time(labs):
    labs.deny("a", "ana", "old", age=7200)
    labs.deny("a", "ana", "data/x", access="write")
    labs.deny("a", "ben", "data/y")
    local = time.gmtime(time.time() + 9 * 3600 - 3600)
    _, row = labs("denials", "--user", "ana", "--since", time.strftime("%H:%M", local)).splitlines()
    assert row.split()[-5:] == ["write", "ana", "cat", "1", "/data/x"]
    assert 3000 < time.mktime(time.strptime(" ".join(row.split()[1:3]),
                                            "%Y-%m-%d %H:%M:%S")) - time.mktime(local) < 4200


def test_case_104_a_mistyped_project_is_an_error(labs, sh):
    sh("mkdir labs/lab-a")
    labs.deny("gone", "ana", "x", age=7200)
    for flag in "--project", "--owner-project":
        result = labs.run("denials", flag, "laba", "--fail-if-any")
        assert result.returncode == 2 and "did you mean lab-a?" in result.stderr
    assert labs("denials", "--project", "lab-a", "--fail-if-any") == labs("denials", "--project", "gone", "--since",
                                                                          "1h")


def test_case_105_an_auditors_questions_take_one_command_each(labs, sh, top):
    sh("chmod 755 labs/a/results; touch labs/a/results/closed; chmod 600 labs/a/results/closed")
    labs("project", "share", "a", top / "labs/a/results", "--with", "b")
    labs("project", "set-mode", top / "labs", "enforce")
    labs.deny("c", "cho", "labs/a/file", reason="cross_project", owner_project="a")
    assert labs("denials", "--owner-project", "a", "--by", "project,user").split()[-3:] == ["1", "c", "cho"]
    for path, reads in ("results", True), ("results/closed", False):
        told = json.loads(labs("who", top / "labs/a" / path, "--json"))
        assert [(each["project"], each["user"], each["by_rules"], each["read"]) for each in told["access"]] == [
            ("a", "ana", "read, write", reads), ("b", "ana", "read", reads)]
    assert "such as a login shell" in labs("who", top / "labs/a")
    assert [(each["project"], each["path"]) for each in json.loads(labs("who", "--user", "ana", "--json"))["access"]
            if each["read"]] == [("a", "/labs/a"), ("b", "/labs/a/results"), ("b", "/labs/b"), ("c", "/labs/c")]
    assert json.loads(labs("who", "--user", "ben", "--json"))["access"] == []


def test_case_107_an_ordinary_user_is_told_no_owner(bulkhead, sh, top, volume):
    questions = [["why", "--project", "P", "read", volume / "sessions/q1/file"], ["who", volume / "sessions/q1/file"]]
    assert all(re.search(r"\bQ\b", bulkhead(*words, "--config", "config").stdout) for words in questions)
    sh("chmod 555 config/projects")
    for words in questions:
        told = bulkhead(*words, "--config", "config").stdout
        assert told and not re.search(r"\bQ\b", told)
    sh("chmod 755 config/projects")


def test_case_108_discover_leaves_out_what_is_no_project(labs, sh, top):
    sh("mkdir labs/lost+found labs/_archive 'labs/Smith Lab'; echo 'exclude: [_*]' >> config/projects/labs.yaml")
    assert [each["name"] for each in json.loads(labs("project", "list", "--json"))] == ["a", "b", "c"]
    checked = labs.run("check", top / "config")
    for name, cause in ("lost+found", "filesystem's own"), ("_archive", "excludes it"), ("Smith Lab", "not valid"):
        assert re.search(f"{re.escape(name)}.* is no project.*{cause}", checked.stdout + checked.stderr)
        assert "cross_project" in labs.run("why", "--project", "a", "read", top / "labs" / name).stdout


CHANGES = ["allow a TOP/data", "share a TOP/labs/a --with b", "set-mode TOP/labs enforce", "add-root b TOP/data/other",
           "move-root TOP/data/other --to c", "remove-root c TOP/data/other", "release TOP/data/other",
           "unshare a TOP/labs/a", "add-prefix a s3://b/a/"]


def test_each_change_is_seen_before_and_undone_after(labs, top):
    states = []
    for change in CHANGES:
        words = change.replace("TOP", str(top)).split()
        states.append(labs.files())
        assert re.search("BEFORE +AFTER|Nobody", labs("project", *words, "--dry-run")) and labs.files() == states[-1]
        labs("project", *words)
    history = json.loads(labs("project", "history", "--json"))
    assert [each["command"] for each in history] == [f"project {each}".replace("TOP", "") for each in CHANGES]
    for state in reversed(states):
        labs("project", "undo")
        assert labs.files() == state
    assert "no change to undo" in labs.run("project", "undo").stderr


def test_undo_loses_no_edit_and_opens_nothing_that_was_written(labs, sh, top):
    labs("project", "add-root", "a", top / "data/other")
    sh("echo secret > data/other/file")
    assert "stays hidden" in labs.run("project", "undo").stderr
    assert "cross_project" in labs.run("why", "--project", "b", "read", top / "data/other/file").stdout
    labs("project", "allow", "a", top / "data/atlas")
    sh("echo '# by hand' >> config/projects/a.yaml")
    before = labs.files()
    assert "has been edited since" in labs.run("project", "undo").stderr and labs.files() == before


def test_a_stored_history_is_read_and_undone(labs, sh):
    shutil.copytree(Path(__file__).parent / "with-history", labs.top / "stored")
    sh("rm -r config/projects; cp -r stored config/projects; chmod -R u+w config")
    assert [each["command"] for each in json.loads(labs("project", "history", "--json"))] == [
        "project set-mode P ownership", "project allow P /srv/data"]
    labs("project", "undo")
    labs("project", "undo")
    assert labs.files()["P.yaml"] == b"name: P\nfollows: /srv/labs\n# kept\nmode: audit\n"


def test_the_history_is_no_more_readable_than_the_files(labs, sh, top):
    sh("chmod 640 config/projects/labs.yaml")
    labs("project", "set-mode", top / "labs", "enforce")
    assert sh("stat -c %a config/projects/.history-1") == "640\n"
