"""A `project` command changes the folder wholly or not at all, wherever it is killed or a write fails."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import faults
from conftest import IDENTITY

# A `move-root /srv/a --to Q` that was killed after it had replaced P's file. Later releases must finish it too.
STORED = Path(__file__).parent / "interrupted"


class Folder:
    """P owns a and b, and Q owns q. Each has a rule above all three, so only ownership keeps them apart."""

    def __init__(self, top, binary, execute):
        self.top, self.binary, self.execute, self.projects = top, binary, execute, top / "config/projects"
        rules = f"filesystem_policy:\n  read_only: [{top}/data]\n"
        self.files = {
            "P.yaml": f"name: P\nroots: [{top}/data/a, {top}/data/b]\n{rules}  deny: [{top}/data/a/key]\n"
                      f"shares: [{{path: {top}/data/b/out, with: [Q]}}]\n",
            "Q.yaml": f"name: Q\nroots: [{top}/data/q]\n{rules}",
            "old.hidden.yaml": f"hidden: [{top}/data/old]\n"}
        (top / "fewer.yaml").write_text(f"name: P\nroots: [{top}/data/b]\n{rules}")

    def reset(self, files):
        shutil.rmtree(self.projects, ignore_errors=True)
        self.projects.mkdir(parents=True)
        for name, text in files.items():
            (self.projects / name).write_text(text)
        for path in [self.projects, *self.projects.iterdir()] if IDENTITY else []:
            os.chown(path, IDENTITY["user"], IDENTITY["group"])

    def run(self, *words, around=()):
        words = [word.replace("DATA", f"{self.top}/data") for word in words]
        return self.execute(*around, self.binary, "project", *words, "--config", "config")

    def on_disk(self):
        """Without the history, and the receipts, which only spare a daemon its wait."""
        return {path.name: path.read_text() for path in self.projects.iterdir()
                if path.name not in (".lock", ".receipts") and not path.name.startswith((".new-", ".history-"))}

    def rules(self):
        result = self.execute(self.binary, "check", "--json", "config")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["sections"]

    def may_read(self, project, path):
        return self.execute(self.binary, "authorize", "--config", "config", "--project", project, "--",
                            f"{self.top}/data/{path}/file").returncode == 0

    def kill_at(self, call, number, *words):
        assert self.run(*words, around=faults.injecting((call, number), "kill")).returncode == -signal.SIGKILL


@pytest.fixture
def folder(top, binary, execute):
    return Folder(top, binary, execute)


@pytest.mark.parametrize("command, readers_of_a", [
    ("apply fewer.yaml", ""), ("delete P", ""), ("set-mode P ownership", "P"), ("add-prefix P s3://bucket/p/", "P"),
    ("add-root P DATA/old", "P"), ("remove-root P DATA/a", ""), ("move-root DATA/a --to Q", "Q"),
    ("share P DATA/a/out --with Q", "P"), ("unshare P DATA/b/out", "P"), ("release DATA/old", "P")])
def test_a_fault_at_any_step_leaves_the_folder_as_before_or_after(folder, top, command, readers_of_a):
    words = command.split()
    files = {name: text for name, text in folder.files.items() if "old" in command or "old" not in name}
    folder.reset(files)
    before = folder.rules()
    assert folder.run(*words, around=faults.tracing(top / "writes")).returncode == 0
    after, finished = folder.rules(), folder.on_disk()
    assert finished != files
    checked = []
    for step in faults.steps(top / "writes"):
        for fault in faults.FAULTS:
            folder.reset(files)
            result = folder.run(*words, around=faults.injecting(step, fault))
            left, where = folder.on_disk(), (step, fault, result.stderr)
            assert result.returncode != 0 or left == finished, where
            assert "nothing is changed" not in result.stderr or left == files, where
            if left in checked:
                continue
            checked.append(left)
            is_made = ".intent" in left or left == finished
            assert folder.rules() == (after if is_made else before), where
            assert len(json.loads(folder.run("history", "--json").stdout)) == is_made, where
            assert "".join(name for name in "PQ" if folder.may_read(name, "a")) == (readers_of_a if is_made else "P")
            assert not folder.may_read("P", "q") and not folder.may_read("Q", "b"), where
            if left != finished:
                again = folder.run(*words)
                assert again.returncode == 0 and folder.on_disk() == finished, (where, again.stderr)
    assert files in checked and finished in checked


def test_each_file_is_on_disk_before_the_step_that_relies_on_it(folder, top):
    folder.reset(folder.files)
    trace = ["strace", "--quiet=all", "--decode-fds=path", "--output", top / "calls", "--trace=fsync,/^rename"]
    assert folder.run("move-root", "DATA/a", "--to", "Q", around=trace).returncode == 0
    calls = [(line[:5], line.replace('"', ">").rsplit(">", 1)[0].rsplit("/", 1)[1])
             for line in (top / "calls").read_text().splitlines() if "/.new-" not in line]
    assert calls == [("fsync", ".history-1"),
                     ("fsync", ".staged-1-0"), ("fsync", ".staged-1-1"), ("fsync", ".next"), ("fsync", "projects"),
                     ("renam", ".intent"), ("fsync", "projects"), ("renam", "P.yaml"), ("renam", "Q.yaml"),
                     ("fsync", "projects"), ("renam", ".journal")]


def test_a_reader_that_a_command_overtakes_sees_no_mixture(folder, binary, top):
    """It has opened P's file with the root, and finds the root in Q's file too when it goes on."""
    folder.reset({name: folder.files[name] for name in ("P.yaml", "Q.yaml")})
    pause = ["strace", "--quiet=all", "--trace-path", folder.projects / "P.yaml", "--trace=openat",
             "--inject=openat:signal=STOP:when=1"]
    with subprocess.Popen([*pause, binary, "project", "list", "--json", "--config", top / "config"], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as reader:
        try:
            assert any("stopped by SIGSTOP" in line for line in reader.stderr)
            assert folder.run("move-root", "DATA/a", "--to", "Q").returncode == 0
            assert folder.run("set-mode", "Q", "ownership").returncode == 0
        finally:
            os.killpg(reader.pid, signal.SIGCONT)
        listed, said = reader.communicate()
    assert reader.returncode == 0, said
    assert [(each["mode"], [Path(root).name for root in each["roots"]]) for each in json.loads(listed)] == [
        ("enforce", ["b"]), ("ownership", ["q", "a"])]


def test_the_gateway_and_a_sandbox_see_an_unfinished_change_whole(gateway, bulkhead, binary, execute, top, volume):
    killed = execute(*faults.injecting(("/^rename", 2), "kill"), binary, "project", "move-root",
                     volume / "sessions/q1", "--to", "P", "--config", "config")
    assert killed.returncode == -signal.SIGKILL and "q1" in (top / "config/projects/Q.yaml").read_text()
    assert gateway.get("/files/read?path=/sessions/q1/file").body == b"SECRET\n"
    assert bulkhead("run", "--config", "config", "--project", "P", "--", "cat",
                    volume / "sessions/q1/file").stdout == "SECRET\n"
    assert bulkhead("project", "move-root", volume / "sessions/q1", "--to", "Q", "--config", "config").returncode == 0
    assert gateway.get("/files/read?path=/sessions/q1/file").status == 403


def test_a_stored_transaction_is_read_and_finished_by_any_command(folder):
    folder.reset({path.name: path.read_text() for path in STORED.iterdir()})
    for step in range(2):
        listed = json.loads(folder.run("list", "--json").stdout)
        assert [each["roots"] for each in listed] == [["/srv/b"], ["/srv/q", "/srv/a"]]
        assert folder.rules()[-1]["rules"][0]["path"] == "/srv/gone"
        result = folder.run("set-mode", "P", "enforce")
        assert result.returncode == 0 and ("now finished" in result.stderr) == (step == 0)
    assert sorted(folder.on_disk()) == [".journal", "P.hidden.yaml", "P.yaml", "Q.yaml"]


def test_an_edit_by_hand_of_an_unfinished_file_is_neither_lost_nor_taken(folder):
    folder.reset(folder.files)
    folder.kill_at("/^rename", 2, "move-root", "DATA/a", "--to", "Q")
    (folder.projects / "Q.yaml").write_text(folder.files["Q.yaml"] + "mode: ownership\n")
    for words in ["list"], ["set-mode", "P", "audit"]:
        result = folder.run(*words)
        assert result.returncode != 0 and "Q.yaml was edited" in result.stderr and ".staged-1-1" in result.stderr
    staged = folder.projects / ".staged-1-1"
    (folder.projects / "Q.yaml").write_text(staged.read_text() + "mode: ownership\n")
    staged.unlink()
    assert folder.run("add-prefix", "P", "s3://bucket/p/").returncode == 0
    assert [folder.may_read(name, "a") for name in "PQ"] == [False, True]


def test_a_file_behind_a_symlink_is_changed_there_and_keeps_its_mode(folder, sh, top):
    folder.reset(folder.files)
    sh("mkdir kept; mv config/projects/Q.yaml kept; ln -s ../../kept/Q.yaml config/projects; chmod 640 kept/Q.yaml "
       "config/projects/P.yaml")
    folder.kill_at("/^rename", 2, "move-root", "DATA/a", "--to", "Q")
    assert [folder.may_read(name, "a") for name in "PQ"] == [False, True]
    assert folder.run("move-root", "DATA/a", "--to", "Q").returncode == 0
    assert (folder.projects / "Q.yaml").is_symlink() and "data/a" in (top / "kept/Q.yaml").read_text()
    assert sh("stat -Lc %a config/projects/[PQ].yaml") == "640\n640\n"


@pytest.mark.parametrize("name, cause", [("agent.yaml", "not a file in projects/"),
                                         ("projects/../x.yaml", "not a file in projects/"),
                                         ("projects/link.yaml", "no project's file")])
def test_a_journal_changes_only_projects_files(folder, sh, top, name, cause):
    intent = f"bulkhead journal 1\ntransaction 1 -\nwrite - {name}\nend\n"
    folder.reset({**folder.files, ".intent": intent, ".staged-1-0": "name: other"})
    sh("ln -s ../../x.yaml config/projects/link.yaml")
    result = folder.run("set-mode", "P", "audit")
    assert result.returncode == 1 and cause in result.stderr
    assert not any((top / path).exists() for path in ("x.yaml", "config/x.yaml", "config/agent.yaml"))
