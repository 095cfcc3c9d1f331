"""The operator's commands that need no agent."""

import json

import pytest


@pytest.fixture
def project(bulkhead, top):
    def call(*words, **options):
        return bulkhead("project", *words, "--config", top / "config", **options)
    for name in "pq":
        assert call("apply", "-", input=f"# kept\nname: {name}\nroots: [{top}/{name}]\n").returncode == 0
    return call


def test_projects_are_changed_listed_and_deleted(project, top):
    assert project("add-root", "p", "/more").returncode == 0
    assert (top / "config/projects/p.yaml").read_text() == f"# kept\nname: p\nroots: [{top}/p, /more]\n"
    assert project("remove-root", "p", top / "p").returncode == project("delete", "q").returncode == 0
    listed = json.loads(project("list", "--json").stdout)
    assert [(each["name"], each["roots"]) for each in listed] == [("p", ["/more"])]
    assert "/more" in project("show", "p").stdout and project("show", "q").returncode == 1


@pytest.mark.parametrize("words, cause", [(["add-root", "p", "TOP/q/inner"], "overlaps"), (["apply", "-"], "-:2"),
                                          (["add-root", "p", "relative"], "absolute"), (["delete", "r"], "no project")])
def test_a_bad_change_writes_nothing(project, sh, top, words, cause):
    before = sh("tail config/projects/*")
    result = project(*(word.replace("TOP", str(top)) for word in words), input="name: p\nmode: strict")
    assert result.returncode == 2 and cause in result.stderr and sh("tail config/projects/*") == before


def test_changes_made_at_once_are_all_kept(project, binary, sh, top):
    sh(f"for n in $(seq 12); do {binary} project add-root p /r$n --config config & done; wait")
    assert len(json.loads(project("show", "p", "--json").stdout)["roots"]) == 13


@pytest.mark.parametrize("words, status, says", [
    (["read", "p/f"], 0, "p.yaml:3: read_write"), (["read", "q/f"], 1, "belongs to q"),
    (["write", "/usr/new"], 1, "bulkhead project allow p /usr --rw"), (["read", "/srv"], 1, "denied: undeclared"),
    (["--policy", "narrow.yaml", "execute", "p/f"], 1, "remove the rule at narrow.yaml:1"), (["read"], 2, "a path")])
def test_why(project, bulkhead, top, words, status, says):
    (top / "narrow.yaml").write_text(f"filesystem_policy: {{read_only: [{top}], no_execute: [{top}/p]}}")
    result = bulkhead("why", "--config", "config", "--project", "p", *words)
    assert result.returncode == status and says in result.stdout + result.stderr


def line(node, second, **fields):
    return json.dumps({"time": f"2030-01-31T14:00:{second:02}Z", "node": node, "project": "p", "reason": "undeclared",
                       "path": "/a", **fields})


def test_the_logs_of_many_nodes_are_merged_and_counted(bulkhead, top):
    (top / "one").write_text(f"\ufeff{line('n1', 3)}\r\nbulkhead: enforcing\r\n\r\n{line('n1', 5, count=4)}\r\n")
    (top / "two").write_text(f"[pod/agent] {line('n2', 4, project='q', path='/x' + chr(27))}\n{line('n2', 6)[:30]}")
    result = bulkhead("denials", "--from", "one", "two")
    assert [row.split()[0] for row in result.stdout.splitlines()] == ["NODE", "n1", "n2", "n1"]
    assert '"/x\\x1b"' in result.stdout and result.stderr == "bulkhead: two:2: not a denial; 1 such lines are skipped\n"
    counted = bulkhead("denials", "--from", "one", "two", "--by", "project,node", "--json", "--fail-if-any")
    assert counted.returncode == 1 and list(map(json.loads, counted.stdout.splitlines())) == [
        {"project": "p", "node": "n1", "count": 5}, {"project": "q", "node": "n2", "count": 1}]


@pytest.mark.parametrize("flags", [["--reason", "cross-project"], ["--since", "yesterday"], ["--by", "usr"],
                                   ["--user", "nobody-here"],
                                   ["--from", "missing"], ["--from", "/etc/passwd"]])
def test_a_bad_query_is_not_an_empty_answer(bulkhead, flags):
    result = bulkhead("denials", *flags)
    assert result.returncode == 2 and flags[1] in result.stderr


@pytest.mark.parametrize("command", [["gcc", "-o", "out/main", "src/main.c"], ["src/script.py"]])
def test_a_learned_policy_is_short_enough_and_grants_little(bulkhead, sh, top, command):
    sh("""mkdir src out scratch unused; echo 'int main() {}' > src/main.c; echo data | tee input unused/secret
          printf '#!/usr/bin/python3 -B\\nimport shutil\\nshutil.copy("input", "out/main")' > src/script.py
          chmod +x src/script.py""")
    command = ["env", f"TMPDIR={top}/scratch", *command]
    assert bulkhead("learn", "-o", "learned.yaml", "--", *command).returncode == 0
    assert (top / "learned.yaml").read_text().count("\n") < 25
    sh("rm out/main")
    result = bulkhead("run", "--policy", "learned.yaml", "--", *command)
    assert (result.returncode, result.stderr) == (0, "") and (top / "out/main").exists()
    assert "Permission denied" in bulkhead("run", "--policy", "learned.yaml", "--", "cat", "unused/secret").stderr


def test_learn_returns_the_commands_status(bulkhead):
    result = bulkhead("learn", "--", "sh", "-c", "echo noise; exit 3")
    assert (result.returncode, result.stderr) == (3, "noise\n") and "filesystem_policy" in result.stdout
    assert bulkhead("learn", "--", "no-such-program").returncode == 127


def test_a_flag_beats_the_environment(bulkhead, top, volume):
    for variable, flags in ("/missing", ["--config", top / "config"]), (top / "config", []):
        result = bulkhead("project", "show", "Q", *flags,
                          env={"BULKHEAD_CONFIG": str(variable), "BULKHEAD_PROJECT": "P"})
        assert result.stdout.split()[:2] == ["name", "Q"], result.stderr
