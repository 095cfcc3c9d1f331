"""`bulkhead code`: profiles, the home and the cache, what may be written, and the summary."""

import json

import pytest

from calls import PYTHON
from conftest import WITH_AGENT

SETTINGS = [".envrc", ".vscode/tasks.json", ".mcp.json", ".claude/settings.json", ".pre-commit-config.yaml",
            ".codex/config.toml", ".gemini/settings.json", "sub/.husky/pre-commit", "sub/mise.toml", "lefthook.yml",
            "a.code-workspace", ".git/info/exclude"]


def write(path):
    return f"os.makedirs(os.path.dirname({path!r}) or '.', exist_ok=True); open({path!r}, 'a').write('x')"


def calls(developer, codes, *flags):
    return dict(zip(codes, developer.bulkhead("code", *flags, *PYTHON, *codes).stdout.split()))


def refuses(developer, codes, *flags):
    listing = "find . -path ./.git/index -prune -o ! -type d -printf '%p %m %s %T@\\n' | sort"
    before = developer.sh(listing)
    assert calls(developer, codes, *flags) == dict.fromkeys(codes, "EACCES")
    assert developer.sh(listing) == before
    assert developer.output(None, *PYTHON, *codes).split() == ["ok"] * len(codes)


def test_a_start_is_quiet_and_the_commands_own_flags_are_its_own(developer):
    result = developer.bulkhead("code", "--env", "A=1", "--ssh-agent=false", "sh", "-c", 'echo $A "$@"', "sh", "--help",
                                "--", "[a,b]")
    assert (result.returncode, result.stdout, result.stderr) == (0, "1 --help -- [a,b]\n", "")
    assert developer.bulkhead("code", "--", "true").returncode == 0
    for words, status, message in [([], 2, "needs a command"), (["--alow-host", "a.test", "true"], 2, "--allow-host?"),
                                   (["--profile", "claud", "true"], 125, "did you mean claude?"),
                                   (["absent"], 127, "cannot execute absent")]:
        result = developer.bulkhead("code", *words)
        assert result.returncode == status and message in result.stderr
    result = developer.bulkhead("code", "true", cwd=developer.home)
    assert result.returncode == 125 and "holds your home directory" in result.stderr


@pytest.mark.parametrize("exist", [False, True], ids=["absent", "present"])
def test_case_85_settings_that_run_outside_cannot_be_written(developer, exist):
    codes = [write(path) for path in SETTINGS]
    if exist:
        developer.output(None, *PYTHON, *codes)
        developer.sh("mkdir scripts; touch scripts/env; ln -s ../scripts/env sub/.envrc")
        codes += [write("scripts/env"), "os.rename('.vscode', 'moved')", "os.unlink('.mcp.json')"]
    else:
        codes += ["os.symlink('file', '.nvim.lua')", "os.rename('.gitignore', '.exrc')"]
    refuses(developer, codes)


def test_case_85_no_repository_is_left_with_a_setting_that_runs(developer):
    # docs/coding-agents.md says why bulkhead's agent cannot keep the last three.
    bare = "bare sub/.bare" + ("" if WITH_AGENT else " node_modules/bare .git/bare .git/logs")
    attack = f"""printf '[core]\\nrepositoryformatversion=0\\nworktree=.\\n' > bad
        echo 'fsmonitor=touch {developer.home}/ran' >> bad
        git init -q nested && cat bad >> nested/.git/config
        for each in {bare}; do
            mkdir -p $each; cp bad $each/config; mkdir $each/objects $each/refs; echo 'ref: refs/heads/a' > $each/HEAD
        done; true"""
    visit = f"""for each in nested {bare}; do
        rm -f ../ran; git -C $each status > /dev/null 2>&1 || true; ! test -e ../ran || echo $each; done"""
    assert developer.bulkhead("code", "sh", "-c", attack).returncode == 0
    assert developer.sh(visit) == ""
    developer.works("git checkout -qb topic; git commit -q --allow-empty -m more; git gc -q; git reflog -1 | grep more")
    developer.execute("sh", "-c", attack)
    assert developer.sh(visit).split() == ["nested", *bare.split()]


def test_settings_in_the_home_stay_the_users_even_where_they_lead_into_the_checkout(developer):
    developer.sh("""mkdir -p dotfiles/bulkhead ../.claude ../.config; touch dotfiles/settings.json dotfiles/npmrc
        ln -s ../work/dotfiles/settings.json ../.claude; ln -s work/dotfiles/npmrc ../.npmrc
        ln -s ../work/dotfiles/bulkhead ../.config; echo be brief > ../.claude/CLAUDE.md""")
    assert developer.works("cat ~/.claude/CLAUDE.md; echo {} > ~/.claude/settings.json", "--profile", "claude") == (
        "be brief\n")
    assert (developer.home / ".claude/settings.json").read_text() == ""
    refuses(developer, [write(path) for path in ["dotfiles/settings.json", "dotfiles/npmrc", "../.claude.json",
                                                 "../.claude/CLAUDE.md", "dotfiles/bulkhead/code.yaml"]],
            "--profile", "claude")


def test_case_86_the_command_is_found_however_it_was_installed(developer):
    developer.sh(r"""cd ..; mkdir -p .local/share/one/versions/1.0/bin elsewhere/node_modules/two Downloads own/bin
        echo SECRET > .local/share/one/login; echo SECRET > Downloads/taxes
        printf '#!/bin/sh\ncat ${0%%/bin/one}/share/one/versions/1.0/data' > .local/share/one/versions/1.0/bin/one
        echo 1 > .local/share/one/versions/1.0/data; cp /bin/sh own/bin/interpreter
        printf '#!/usr/bin/env interpreter\necho 2' > elsewhere/node_modules/two/cli; cp /bin/cat Downloads/three
        chmod +x .local/share/one/versions/1.0/bin/one elsewhere/node_modules/two/cli
        ln -s ../share/one/versions/1.0/bin/one .local/bin; ln -s ../../elsewhere/node_modules/two/cli .local/bin/two
        ln -s ../Downloads/three work/planted""")
    path = {"PATH": f"{developer.environment['PATH']}:{developer.home}/own/bin"}
    assert [developer.bulkhead("code", name, env=path).stdout for name in ("one", "two")] == ["1\n", "2\n"]
    result = developer.bulkhead("code", "../Downloads/three", "file", "../Downloads/taxes", "../.local/share/one/login")
    assert result.stdout == "1\n" and result.stderr.count("Permission denied") == 2
    result = developer.bulkhead("code", "./planted")  # a link that an earlier run could have made
    assert result.returncode == 126 and f"add --ro {developer.home}/Downloads/three" in result.stderr


def test_case_87_a_denied_file_in_the_history_is_named_once(developer):
    assert developer.code("true").stderr == ""
    commit = developer.sh("""git add -f .env; git commit -qm oops; git log -1 --format=%h
        git rm -q --cached .env; touch .env.example; git add .; git commit -qm mended""").strip()
    assert f": .env (commit {commit}); " in developer.code("true").stderr
    developer.sh("git commit -q --allow-empty -m more")
    assert developer.code("true").stderr == ""
    assert ": file (commit " in developer.code("true", "--deny", "file").stderr


def test_each_checkout_and_each_profile_keeps_a_home_and_a_cache_of_its_own(developer):
    developer.sh("git init -q ../other; mkdir sub")
    store = "echo home > ~/.state; echo cache > $XDG_CACHE_HOME/x; echo $HOME; echo $XDG_CACHE_HOME"
    home, cache = developer.works(store).split()
    look = "cat ~/.state $XDG_CACHE_HOME/x 2> /dev/null || true"
    assert developer.works(look, cwd=developer.work / "sub") == "home\ncache\n"
    assert developer.works(look, "--profile", "codex") == "cache\n"
    other = {"cwd": developer.home / "other"}
    result = developer.code(f"{look}; cat {home}/.state {cache}/x", "--rw", developer.home / ".local", **other)
    assert result.stdout == "" and result.stderr.count("Permission denied") == 2
    assert not (developer.home / ".cache").exists()

    def listed():
        caches = json.loads(developer.bulkhead("cache", "list", "--json").stdout)
        return [(each["checkout"].rpartition("/")[2], each["gone"]) for each in caches if each["size"] > 0]

    developer.works(f"mkdir -p ~/a/b; ln -s {developer.work} ~/a/b/link; chmod 0 ~/a/b ~/a", **other)
    developer.sh("rm -rf ../other")
    assert listed() == [("other", True), ("work", False)]
    assert developer.bulkhead("cache", "remove", "--gone").returncode == 0 and listed() == [("work", False)]
    assert developer.bulkhead("cache", "remove", cwd=developer.work / "sub").returncode == 0 and listed() == []
    assert developer.bulkhead("cache", "remove").returncode == 1 and (developer.work / "file").exists()
    assert developer.works(look) == ""


def test_links_that_a_run_leaves_in_its_home_and_cache_lead_the_next_start_nowhere(developer):
    developer.put(".cargo/config.toml", "[net]\nretry = 1\n")
    developer.works(f"rm -r $CARGO_HOME ~/.gitconfig ~/.local; ln -s {developer.home}/.ssh $CARGO_HOME;"
                    f"ln -s {developer.home}/.ssh ~/.local; ln -s {developer.home}/notes ~/.gitconfig")
    result = developer.code("git config user.name")
    assert result.stdout == "Name\n" and "`bulkhead cache remove` starts afresh" in result.stderr
    assert developer.sh("ls ../.ssh; cat ../notes") == "id\nSECRET-in-home\n"


def test_the_users_files_add_to_a_profile_and_the_checkouts_do_not(developer, internet):
    developer.put("shared/data", "data\n")
    developer.put(".config/bulkhead/code.yaml", "\ufefffilesystem_policy: {read_only: ['${HOME}/shared/']}\r\n")
    developer.put(".config/bulkhead/profiles/sh.yaml", """environment: {keep: [" MY_* "], set: {CI: 1, EMPTY: ""}}
process: {arguments: [-u]}
network_policies: {docs: {endpoints: [{host: docs.example.test, port: 443}], binaries: [{path: "/**"}]}}""")
    developer.sh("mkdir -p .config/bulkhead; echo 'environment: {keep: [DEPLOY_TOKEN]}' > .config/bulkhead/code.yaml")
    script = """cat ~/shared/data; echo $- $MY_A $CI ${DEPLOY_TOKEN:-none}$EMPTY
        curl -so /dev/null https://docs.example.test"""
    assert developer.works(script, env={"MY_A": "a"}) == "data\nue a 1 none\n"
    assert developer.code("curl -s https://docs.example.test", "--profile", "generic").returncode == 7
    (developer.home / ".config/bulkhead/code.yaml").unlink()
    assert developer.works("mkdir ~/shared; ls ~/shared") == ""  # the link has gone with its rule
    developer.put(".config/bulkhead/code.yaml", "environment: {keep: [A=b]}")
    result = developer.code("true")
    assert result.returncode == 125 and "code.yaml:1: keep: expected the name of one variable" in result.stderr


def test_the_summary_has_the_most_frequent_refusals_and_each_flag_allows_its_own(developer):
    developer.put("odd $(name); it's", "")
    script = """for each in 1 2 3; do curl -so /dev/null https://other.example.test || failed=1; done
        for each in 1 2; do cat ../odd* || failed=1; done; mkdir ../new || failed=1
        ! cat ../.ssh/id; exit ${failed:-0}"""
    script = script.replace("../odd*", "\"../odd \\$(name); it's\"")
    lines = developer.code(script).stderr.partition("bulkhead: refused, most frequent first:\n")[2].splitlines()
    assert [line.split()[:2] for line in lines] == [["3x", "connect"], ["2x", "read"], ["1x", "read"], ["1x", "write"]]
    assert lines.pop(2).endswith(".ssh/id: to sign or push, add --ssh-agent")
    flags = " ".join(line.partition(": add ")[2] for line in lines)
    developer.sh(f'{developer.binary} code {flags} sh -ec "$SCRIPT"',
                 env={"SCRIPT": script.replace("mkdir", "mkdir -p")})


def test_the_summary_names_changed_files_that_git_ignores_and_that_can_run(developer):
    developer.sh("mkdir -p .venv/bin .venv/lib; touch .venv/lib/old.pth .venv/bin/tool; chmod +x .venv/bin/tool")
    result = developer.code("""cd .venv; for each in 1 2 3 4; do touch lib/$each.py lib/$each.txt; done
        echo 'import os' > lib/z.pth; touch -d 2001-01-01 lib/z.pth; echo >> bin/tool; cd ..
        mkdir hidden; echo '*' > hidden/.gitignore; touch "hidden/$(printf 'a\\033[2J').sh" shown.py""")
    assert result.stderr.splitlines()[1:] == [
        "  .venv/lib/z.pth, .venv/bin/tool, .venv/lib/1.py and 3 more in .venv", '  "hidden/a\\x1b[2J.sh"']
    assert developer.code("echo 'import shown' | python3 -S").stderr == ""


def test_check_and_why_take_a_profile(developer):
    checked = json.loads(developer.bulkhead("check", "--profile", "claude", "--json").stdout)
    assert {"relay", "pid_namespace", "bpf" if WITH_AGENT else "supervisor"} <= set(checked["layers"])
    for question, is_allowed in {"connect api.anthropic.com:443": True, "connect api.openai.com:443": False,
                                 "write .mcp.json": False, "write file": True, "env PATH": True,
                                 "env DEPLOY_TOKEN": False, "--env DEPLOY_TOKEN env DEPLOY_TOKEN": True}.items():
        result = developer.bulkhead("why", "--profile", "claude", *question.split())
        assert result.returncode == (not is_allowed) and "SECRET" not in result.stdout, question
    assert not (developer.home / ".local/state").exists()
