"""`except` and braces, in a sandbox that the agent confines."""

import json
import os
import subprocess

import pytest

from harness import BULKHEAD, USER, bulkhead, sh, succeeds
from test_sandbox import calls, own_directory, unconfined

RULES = {"read_write": ["${WORKDIR}"], "deny": ["${WORKDIR}/**/.env*", "${WORKDIR}/**/*.{pem,key}"],
         "read_only": ["${WORKDIR}/**/.git/hooks"],
         "except": ["${WORKDIR}/**/{node_modules,.env.example,.yarn/cache}", "${WORKDIR}/docs/**/sample.key"]}


@pytest.fixture
def top(agent):
    top = own_directory()
    sh(f"""cd {top}; mkdir -p api/cache docs .git/hooks .env.d/node_modules .snap/node_modules
           mkdir -p node_modules/p/.git/hooks node_modules/q sub .yarn/cache
           touch api/.env api/cache/.env a.pem sample.key docs/sample.key .git/hooks/run plain node_modules/p/.env
           touch .env.d/node_modules/f .snap/node_modules/.env .yarn/cache/.env .yarn/.env
           ln -s p node_modules/link; chown -Rh {USER} .""")
    return top


def flags_for(top, rules, name="policy.json"):
    (top / name).write_text(json.dumps({"filesystem_policy": rules}))
    return ["--policy", top / name]


def names_in(top):
    return sorted(subprocess.check_output(["find", top]).split())


def test_no_pattern_holds_in_a_match_of_an_exception(agent, top):
    codes = ["open('.env.example', 'x')", "open('new', 'x')", "os.rename('new', '.env.example')",
             "os.unlink('.env.example')", "open('node_modules/p/.env', 'w')", "os.unlink('node_modules/p/.env')",
             "open('node_modules/p/.env', 'x')", "open('node_modules/p/.git/hooks/run', 'x')",
             "open('.yarn/cache/.env')", "open('docs/sample.key')", "os.rename('plain', 'node_modules/plain')",
             "os.link('node_modules/plain', 'plain')", "os.rename('node_modules/p/.git', 'node_modules/q/git')",
             "os.symlink('../q/git', 'node_modules/p/.git')", "os.rename('node_modules/q', '.yarn/cache/q')",
             "os.symlink('..', 'sub/.yarn')"]
    assert calls(flags_for(top, RULES), codes, top) == dict.fromkeys(codes, "ok")
    assert not agent.denials()
    assert os.path.isdir(top / ".yarn/cache/q/git/hooks")


def test_nothing_protected_is_reached_through_an_exception(agent, top):
    expected = {f"open('{path}')": "EACCES" for path in (
        "api/.env", "a.pem", "sample.key", ".yarn/.env", ".env.d/node_modules/f", ".snap/node_modules/.env")}
    expected |= {"os.link('api/.env', 'node_modules/env')": "EACCES", "os.rename('a.pem', '.env.example')": "EACCES",
                 "os.link('.git/hooks/run', 'node_modules/run')": "EXDEV"}
    moves = [("api", "sub/node_modules"), ("api", "node_modules/x"), ("api", "sub/.env.example"), ("api", "sub/.yarn"),
             ("api", "docs/api"), ("node_modules/p", "p"), ("node_modules/link", "link"), ("node_modules", "old")]
    expected |= {f"(os.rename({old!r}, {new!r}), os.rename({new!r}, {old!r}))": "EXDEV" for old, new in moves}
    flags = flags_for(top, RULES)
    before = names_in(top)
    assert calls(flags, expected, top) == expected
    assert names_in(top) == before
    assert len(agent.denials()) == len(expected)
    assert unconfined(top, expected) == ["ok"] * len(expected)


def test_a_nested_sandbox_lifts_only_its_own_patterns_and_why_agrees(agent, top):
    inner = flags_for(top, {"read_write": [str(top)], "except": [f"{top}/**/api"]}, "inner.json")
    outer = flags_for(top, {**RULES, "read_only": [str(BULKHEAD)]})
    command = [BULKHEAD, "run", *outer, "--", BULKHEAD, "run", *inner, "--", "sh", "-c",
               "for each in node_modules/p api; do cat $each/.env; echo $?; done; read line"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, user=USER, group=USER, cwd=top) as run:
        assert [run.stdout.readline() for _ in range(2)] == ["0\n", "1\n"]
        answers = [bulkhead("why", "--json", "--pid", run.pid, "read", top / each / ".env")
                   for each in ("node_modules/p", "api")]
        assert "api/.env: Permission denied" in run.communicate("\n")[1]
    assert [json.loads(each.stdout)["reason"] for each in answers] == [None, "denied"]
    assert len(agent.denials()) == 1
    assert unconfined(top, ["open('api/.env')"]) == ["ok"]


def test_in_a_share_each_project_lifts_only_its_own_patterns(agent):
    top = own_directory()
    sh(f"cd {top}; for each in owners readers; do mkdir -p q/$each; touch q/$each/.env q/$each/key; done")
    projects = [{"name": "reader", "members": {"users": [USER]},
                 "filesystem_policy": {"deny": [f"{top}/**/key"], "except": [f"{top}/**/readers"]}},
                {"name": "owner", "roots": [f"{top}/q"], "shares": [{"path": f"{top}/q", "with": ["reader"]}],
                 "filesystem_policy": {"deny": [f"{top}/**/.env"], "except": [f"{top}/**/owners"]}}]
    for project in projects:
        succeeds(bulkhead("project", "apply", "-", input=json.dumps(project)))
    expected = {f"open('{top}/q/{path}')": outcome for path, outcome in (
        ("owners/.env", "ok"), ("readers/.env", "EACCES"), ("readers/key", "ok"), ("owners/key", "EACCES"))}
    assert calls(["--project", "reader"], expected, "/usr") == expected
    assert [each["path"] for each in agent.denials()] == [f"{top}/q/readers/.env", f"{top}/q/owners/key"]
    assert unconfined(top, expected) == ["ok"] * len(expected)
    for project in reversed(projects):
        succeeds(bulkhead("project", "delete", "--release", project["name"]))
