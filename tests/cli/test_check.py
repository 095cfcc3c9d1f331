import json

import pytest

POLICY = "version: 1\nfilesystem_policy:\n  read_only:\n    - /données/été\n  read_write:\n    - /work\n"
PROJECT = "name: génome\nroots:\n  - /données/été\nfilesystem_policy:\n  read_only:\n    - /work\n"
HABITS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "stray spaces": lambda text: text.replace("\n", " \t\n").replace("- /", "-   /").encode(),
    "trailing slashes": lambda text: text.replace("été", "été/").replace("work", "work//").encode(),
    "empty rows": lambda text: (text + "    -\n\n").encode(),
    "no last newline": lambda text: text.strip().encode(),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("text", [POLICY, PROJECT], ids=["policy", "project"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(bulkhead, top, text, habit):
    (top / "f.yaml").write_text(text)
    clean = bulkhead("check", "f.yaml")
    (top / "f.yaml").write_bytes(HABITS[habit](text))
    assert "/données/été" in clean.stdout
    assert bulkhead("check", "f.yaml").stdout == clean.stdout


def test_prints_the_effective_rules(bulkhead, top):
    (top / "f.yaml").write_text(POLICY)
    rules = json.loads(bulkhead("check", "--json", "f.yaml").stdout)["sections"][0]["rules"]
    assert {"path": "/work", "rights": "read_write", "origin": "f.yaml:6"} in rules
    assert {"path": "/usr", "rights": "read_only", "origin": "preset system"} in rules


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize("text, cause", [
    ("version: 1\nlandlock:\n  compatibility: strict\n", "f.yaml:3: compatibility: unknown value strict"),
    ("filesystem_policy:\n\tread_only: [/a]\n", "f.yaml:2: "),
    ("#" * (16 << 20) + "\n", "larger than 16 MiB"),
    ("[" * (15 << 20), "f.yaml:1: nested more than 32"),
    ("- " * (7 << 20), "f.yaml:1: nested more than 32"),
    ("".join(" " * depth + "a:\n" for depth in range(40)), "f.yaml:33: nested more than 32"),
    (BOMB, "aliases expand"),
    ("network_policies:\n" + "- a\n" * 1_200_000, "f.yaml:1099999: the file has more than 1100000 values"),
    ("network_policies: [" + "[]," * 5_000_000 + "]", "f.yaml:1: the file has more than 1100000 values"),
], ids=["value", "tab", "size", "brackets", "dashes", "indentation", "aliases", "values", "tokens"])
def test_a_bad_file_gets_its_line_and_cause(bulkhead, top, text, cause):
    (top / "f.yaml").write_text(text)
    result = bulkhead("check", "f.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("words", [[], ["nothing"], ["check"], ["check", "missing.yaml"], ["check", "/dev/zero"],
                                   ["run"], ["run", "--project", "", "--", "true"], ["bind", "/a"],
                                   ["run", "--layers", "none", "--", "true"]])
def test_bad_usage_exits_2(bulkhead, words):
    result = bulkhead(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("bulkhead: ")


def test_status_fails_without_an_agent(bulkhead):
    result = bulkhead("status", "--json")
    assert (result.returncode, json.loads(result.stdout)["enforcing"]) == (1, False)


def test_doctor_says_why_a_user_has_no_bpf(bulkhead):
    found = json.loads(bulkhead("doctor", "--json").stdout)
    assert found["landlock"]["available"] and not found["bpf"]["available"]
    assert "root" in found["bpf"]["detail"] or "lsm=" in found["bpf"]["detail"]


@pytest.mark.parametrize("text, cause", [("```yaml\nversion: 1\n```\n", "remove the ``` lines"),
                                         ("version:\u00a01\nprocess: {}\n", "non-breaking spaces"),
                                         ("process:\n\tumask: 027\n", "not tabs")])
def test_names_what_a_paste_brought_along(bulkhead, top, text, cause):
    (top / "p.yaml").write_text(text)
    result = bulkhead("check", "p.yaml")
    assert result.returncode == 2 and cause in result.stderr


@pytest.mark.parametrize("rules, status", [
    ('{read_only: [/scratch, "${HOME}"], read_write: ["/scratch/${JOB_ID}"]}', 0), ('{deny: ["${HOME}/.ssh"]}', 2),
    ('{read_write: [/home], read_only: ["/home/${USER}/keep"]}', 2), ('{read_write: ["/tmp/${SESSION}"]}', 2)])
def test_a_projects_paths_for_jobs_can_only_add_rights(bulkhead, top, rules, status):
    (top / "p.yaml").write_text(f"name: p\nfilesystem_policy: {rules}")
    result = bulkhead("check", "p.yaml")
    assert result.returncode == status, result.stderr
    assert "/scratch/${JOB_ID}" in result.stdout if status == 0 else "p.yaml:2" in result.stderr
