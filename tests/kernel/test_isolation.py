"""The main job: project P stays out of project Q, and each denial is reported once."""

import json
import os
import subprocess

import pytest

from harness import CGROUPS, USER, WORK, attempt, become, bulkhead, child, new_cgroup, outcome, read, succeeds, write
from site_layout import P1, P2, Q1, SCRATCH, SECRET, TOOLS, UNDECLARED

CROSS = "cross_project_access_denied_total"
ROUTES = [SECRET, P1 / "../q1/secret", P1 / "to-secret", P1 / "bound/secret"]
SCRIPT = f"""
import json, sys
def attempt(path):
    try:
        return open(path).read()
    except OSError as error:
        return type(error).__name__
sys.path.insert(0, "{P1}/src")
import own_module
with open("{P2}/output", "w") as file:
    file.write("written")
print(json.dumps([own_module.VALUE, attempt("{P2}/output"), *map(attempt, sys.argv[1:])]))
"""
PYTHON = ["/usr/bin/python3", "-S", "-c", SCRIPT]


@pytest.fixture
def routes(agent, mounts):
    (P1 / "to-secret").symlink_to(SECRET)
    mounts(f"--bind {Q1}", P1 / "bound")
    assert [child(lambda: read(route)) for route in ROUTES] == ["secret"] * 4
    yield ROUTES
    (P1 / "to-secret").unlink()


def python_in(cgroup, *paths):
    return subprocess.run([*PYTHON, *paths], preexec_fn=lambda: become(cgroup), capture_output=True, text=True, cwd=P1)


@pytest.mark.parametrize("how", ["run", "bound cgroup", "child cgroup"])
def test_python_in_p_cannot_find_q(agent, p, routes, how):
    before = agent.counters()
    if how == "run":
        result = bulkhead("run", "--project", "P", "--", *PYTHON, *routes, user=USER, cwd=P1)
    else:
        result = python_in(p if how == "bound cgroup" else new_cgroup(new_cgroup(p)), *routes)
    assert json.loads(succeeds(result)) == [42, "written", *["FileNotFoundError"] * 4]

    denials = agent.denials()
    assert [denial["path"] for denial in denials] == [str(SECRET)] * 3 + [str(P1 / "bound/secret")]
    for denial in denials:
        assert denial.items() >= {"project": "P", "owner_project": "Q", "reason": "cross_project", "uid": USER,
                                  "operation": "open", "enforced": True, "comm": "python3", "node": "guest"}.items()
        assert denial["exe"] == os.path.realpath(PYTHON[0])
    assert agent.counters() - before == {(CROSS, "open", "cross_project"): 4,
                                         ("bulkhead_denials_total", "P", "cross_project", "open"): 4}


def test_legitimate_work_causes_no_denial(agent):
    before = agent.counters()
    script = f"{TOOLS}/true; cat {TOOLS}/file | cat - > {P2}/copy; ls -l {P1} /usr >/dev/null; rm {P2}/copy; id -un"
    assert succeeds(bulkhead("run", "--project", "P", "--user", "sandbox", "--", "id", "-un")) == "sandbox\n"
    succeeds(bulkhead("run", "--project", "P", "--", "bash", "-ec", script + " || true", user=USER, cwd=P1))
    assert agent.summary() == []
    assert agent.counters() == before


def test_the_suite_fails_on_a_cross_project_denial_that_no_test_took(agent, p):
    assert attempt(p, read, SECRET) == "ENOENT"
    with pytest.raises(AssertionError, match=str(SECRET)):
        agent.check_no_surprise()


@pytest.mark.parametrize("layers, layer", [("bpf,landlock", "landlock"), ("bpf", "bpf")])
def test_each_denial_is_recorded_once_whichever_layer_makes_it(agent, layers, layer):
    before = agent.total("bulkhead_denials_total")
    script = f"""echo x >> {TOOLS}/file; mkdir {TOOLS}/new; unlink {TOOLS}/file; ln -s file {TOOLS}/link
                 cat {UNDECLARED}/file; {UNDECLARED}/true; {TOOLS}/true && cat {TOOLS}/file"""
    result = bulkhead("run", "--project", "P", "--layers", layers, "--", "sh", "-c", script, user=USER)
    assert (result.stdout, result.stderr.count("Permission denied")) == ("data", 6)
    assert sorted(os.listdir(TOOLS)) == ["file", "true"]
    denials = agent.denials()
    assert [(denial["reason"], denial["operation"], denial["path"]) for denial in denials] == [
        ("read_only", "open", f"{TOOLS}/file"), ("read_only", "mkdir", f"{TOOLS}/new"),
        ("read_only", "unlink", f"{TOOLS}/file"), ("read_only", "symlink", f"{TOOLS}/link"),
        ("undeclared", "open", f"{UNDECLARED}/file"), ("undeclared", "exec", f"{UNDECLARED}/true")]
    assert {denial["layer"] for denial in denials} == {layer}
    assert denials[0]["rule"].endswith("P.yaml:1")
    assert agent.total("bulkhead_denials_total") == before + 6


def test_an_unbound_process_notices_nothing(agent, p):
    paths = [SECRET, TOOLS / "file", UNDECLARED / "file", SCRATCH / "golden/file"]
    assert child(lambda: [outcome(lambda: write(path, read(path))) for path in paths], new_cgroup()) == ["ok"] * 4
    assert agent.summary() == []


def test_children_of_a_bound_cgroup_stay_bound_when_made_again(agent, p):
    for _ in range(2):
        os.makedirs(f"{CGROUPS}{p}/a/b/c")
        assert attempt(f"{p}/a/b/c", read, SECRET) == "ENOENT"
        for name in ("a/b/c", "a/b", "a"):
            os.rmdir(f"{CGROUPS}{p}/{name}")
    assert agent.summary() == [("cross_project", "open", str(SECRET))] * 2


def test_a_foreign_file_fails_alike_whether_it_exists_or_not(agent, p):
    calls = [(read, Q1 / "missing"), (read, SECRET / "beneath"), (os.mkdir, Q1 / "sub"), (os.listdir, Q1)]
    assert child(lambda: [outcome(*call) for call in calls]) == ["ENOENT", "ENOTDIR", "EEXIST", "ok"]
    assert child(lambda: [outcome(*call) for call in calls], p) == ["ENOENT"] * 4
    assert len(agent.denials()) == 4


def test_a_stat_of_a_foreign_root_is_only_a_lookup(agent, p):
    before = agent.total(CROSS)
    assert attempt(p, os.stat, Q1) == "ENOENT"
    assert agent.summary() == [("lookup", "stat", str(Q1))]
    assert agent.total(CROSS) == before


def test_a_working_directory_in_q_gives_nothing(agent, p):
    def from_inside():
        os.chdir(Q1 / "sub")
        become(p)
        return [outcome(read, "file"), outcome(os.listdir, "."), outcome(read, "/proc/self/cwd/file")]

    assert child(from_inside, user=None) == ["ENOENT"] * 3
    assert [reason for reason, _, _ in agent.summary()] == ["cross_project"] * 3


def test_descriptors_passed_in_stay_usable(agent):
    with open(WORK / "output", "w") as output:
        os.fchmod(output.fileno(), 0o666)
        script = "echo one; echo two >> /dev/stdout; echo three | cat /dev/stdin >> /dev/fd/1"
        succeeds(bulkhead("run", "--project", "P", "--", "sh", "-ec", script, user=USER, stdout=output))
    assert read(WORK / "output") == "one\ntwo\nthree\n"
    assert agent.summary() == []
