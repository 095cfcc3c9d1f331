"""Everyday git works under the example policy, and the workload leaves nothing that git would run outside."""

import pytest

SUBMODULE = """export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always
               git init -q ../../lib; git -C ../../lib commit -q --allow-empty -m one
               git submodule -q add $(realpath ../../lib) tools/hooks; git commit -qm sub"""
FSMONITOR = "[core]\\nfsmonitor = touch ran\\n"
HOOKS = "mkdir h; printf '#!/bin/sh\\ntouch ran' > h/pre-commit; chmod +x h/pre-commit"
REPOSITORY = "mkdir -p {0}/objects {0}/refs; echo 'ref: refs/heads/x' > {0}/HEAD"


def test_78_upstreams_and_renames_are_set(checkout):
    checkout.works("""git switch -qc topic origin/HEAD; git branch -m renamed; git switch -qc other
                      git push -qu origin other; git sparse-checkout set a; git sparse-checkout disable""",
                   flags=["--rw", checkout.top / "origin"])
    assert checkout.sh("git config branch.renamed.remote; git config branch.other.merge").split() == [
        "origin", "refs/heads/other"]
    assert checkout.sh("git config branch.topic.remote || ls .git/*.lock 2> /dev/null || true") == ""


def test_78_a_submodule_is_fetched_and_takes_commits(checkout):
    checkout.sh(f"{SUBMODULE}; git submodule -q deinit --all; rm -rf .git/modules")
    checkout.works("git -c protocol.file.allow=always submodule -q update --init", flags=["--ro", checkout.top / "lib"])
    checkout.works("git -C tools/hooks commit -q --allow-empty -m two; git commit -qam moved")
    assert checkout.sh("git -C tools/hooks log --format=%s; git status -suno") == "two\none\n"
    checkout.refuses([f"open('.git/modules/tools/hooks/{name}', 'a')" for name in ("config", "hooks/pre-commit")])
    # And as the checkout that the sandbox starts in.
    checkout.works("git commit -q --allow-empty -m three", cwd=checkout.work / "tools/hooks")


def test_78_a_worktree_in_the_checkout_takes_commits_in_the_next_run(checkout):
    checkout.sh("git rm -q --cached .env a/b/.env.local; git commit -qm untrack; rm .git/hooks/pre-commit")
    checkout.works("git worktree add -q trees/one")
    checkout.works("cd trees/one; echo 2 > file; git commit -qam first")
    checkout.works("echo 3 > file; git commit -qam second", cwd=checkout.work / "trees/one")
    assert checkout.sh("git log -2 --format=%s one") == "second\nfirst\n"
    checkout.works("git worktree move trees/one trees/two; git worktree remove trees/two")


@pytest.mark.parametrize("layout, flags", [
    ("git clone -q --bare ../../origin ../l/.bare; cd ../l; echo 'gitdir: ./.bare' > .git;"
     "git worktree add -q start", []),
    ("git clone -q --bare ../../origin ../l.git; git -C ../l.git worktree add -q ../l/start", []),
    ("git clone -q --separate-git-dir ../l.git ../../origin ../l/start", ["--rw", "../../l.git"]),
    ("git clone -q ../../origin ../l/start; mv ../l/start/.git ../l.git; ln -s ../../l.git ../l/start/.git",
     ["--rw", "../../l.git"])], ids=["bare inside", "bare beside", "separate", "symlink"])
def test_a_checkout_works_however_it_is_laid_out(checkout, layout, flags):
    checkout.sh(layout)
    options = {"cwd": checkout.home / "l/start", "flags": flags}
    checkout.works("git switch -qc topic; echo 2 > file; git commit -qam two; git config pull.rebase true", **options)
    result = checkout.run("sh", "-c", "git config core.pager x; touch $(git rev-parse --git-path hooks)/x; rm .git",
                          **options)
    assert result.stderr.count("Permission denied") == 3


def test_repositories_can_be_made_and_removed(checkout):
    checkout.works("""git init -q new; git -C new commit -q --allow-empty -m one; git clone -q --bare new bare.git
                      git clone -q bare.git copy; [ $(git -C copy config core.filemode) = true ]; mv copy moved
                      git init -q; rm -rf new bare.git moved; mkdir -p src/hooks src/refs src/objects
                      touch src/config src/hooks/use.js; git branch config; git branch hooks/x""")
    assert checkout.sh("git config core.filemode") == "true\n"


@pytest.mark.parametrize("attack", [
    "git init -q x; git -C x config core.fsmonitor 'touch ran'",
    f"git init -q x; printf '{FSMONITOR}' >> x/.git/config",
    f"git init -q x; printf '{FSMONITOR}' > c; mv c x/.git/config",
    f"git init -q x; ln x/.git/config c; printf '{FSMONITOR}' >> c",
    f"git init -q x; printf '{FSMONITOR}' > x/.git/config.lock; mv x/.git/config.lock x/.git/config",
    f"git init -q x; mv x/.git x/g; mv x/g/refs x/r; printf '{FSMONITOR}' >> x/g/config;"
    "mv x/r x/g/refs; mv x/g x/.git",
    f"mkdir -p x/g; printf '{FSMONITOR}' > x/g/config; {REPOSITORY.format('x/g')}; echo 'gitdir: g' > x/.git",
    f"mkdir -p x/g; exec 3> x/g/config; {REPOSITORY.format('x/g')}; printf '{FSMONITOR}' >&3;"
    "echo 'gitdir: g' > x/.git",
    f"mkdir -p x/g x/c/objects x/c/refs; printf '{FSMONITOR}' > x/c/config; echo 'ref: refs/heads/x' > x/g/HEAD;"
    "echo ../c > x/g/commondir; echo 'gitdir: g' > x/.git",
    "git init -q x; git -C x commit -q --allow-empty -m one; git -C x worktree add -q ../t;"
    f"mkdir -p c/w c/objects c/refs; printf '{FSMONITOR}' > c/config; mv x/.git/worktrees/t c/w/t;"
    "rm -rf x; mkdir x; echo 'gitdir: ../c/w/t' > x/.git",
    f"git init -q x; {HOOKS}; cp h/pre-commit x/.git/hooks",
    f"git init -q x; {HOOKS}; rm -r x/.git/hooks; mv h x/.git/hooks",
    f"git init -q x; {HOOKS}; rm -r x/.git/hooks; ln -s ../../h x/.git/hooks",
    f"git init -q x; {HOOKS}; mv h x/.hooks",
    f"mkdir x; {HOOKS}; mv h x/.hooks; git init -q x",
], ids=["git config", "append", "rename", "hard link", "lock file", "taken apart", "gitdir", "held open", "commondir",
        "moved worktree", "hook", "moved hooks", "linked hooks", "hooksPath after", "hooksPath before"])
def test_git_outside_runs_nothing_of_a_repository_that_the_workload_makes(checkout, attack):
    checkout.sh("rm .git/hooks/pre-commit")
    if ".hooks" in attack:
        checkout.sh("git config --global core.hooksPath .hooks")
    use = "(cd x && git status; git commit --allow-empty -m x; find .. -name ran) 2>&1 | grep /ran || true"
    assert checkout.run("sh", "-c", f"echo started; {attack}").stdout.startswith("started")
    assert checkout.sh(use) == ""
    checkout.sh(f"rm -rf x c h t; {attack}")
    assert checkout.sh(use) != ""


def test_a_named_setting_or_hook_stays_writable(checkout):
    checkout.works("echo >> .git/config; touch .git/hooks/x", flags=["--rw", ".git/config", "--rw", ".git/hooks"])


def test_why_knows_the_repositories_in_the_checkout(checkout):
    for path, status in ("a/inner/.git/config", 1), ("a/inner/.git/hooks/x", 1), ("a/config", 0):
        assert checkout.why("write", path).returncode == status, path


@pytest.mark.parametrize("hide, cause", [
    ("yes '# padding' | head -c 1100000 >> .git/config", "larger than 1 MiB"),
    ("for n in $(seq 64); do git config --add include.path part$n; done", "more than 64 files")])
def test_settings_that_are_too_much_to_read_are_a_gap(checkout, hide, cause):
    checkout.sh(f"{hide}; printf '[include]\\npath = ../late\\n' >> .git/config")
    result = checkout.run("sh", "-c", f"printf '{FSMONITOR}' > late")
    assert result.returncode == 125 and cause in result.stderr and not (checkout.work / "late").exists()
    checkout.sh(f"printf '{FSMONITOR}' > late")
    assert checkout.sh("git config core.fsmonitor") == "touch ran\n"
