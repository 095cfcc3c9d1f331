"""The example policy in a checkout that its user is working in, with no agent. The numbers are those of the cases."""

import ctypes
import json
import os
import subprocess

import pytest

from calls import PYTHON

# The times of files change, and the index may.
TREE = "find . ! -name index -printf '%p %y\\n' | sort"
WITHOUT_NAMESPACES = ["unshare", "-Ur", "sh", "-ec", """echo 0 > /proc/sys/user/max_user_namespaces
                      exec setpriv --bounding-set=-all "$@" """, "sh"]


def test_the_example_starts_quietly_under_hard_requirement_and_leaves_nothing(checkout):
    checkout.policy.write_text(checkout.policy.read_text() + "landlock: {compatibility: hard_requirement}\n")
    before = checkout.sh(TREE)
    assert checkout.run("true").stderr.startswith("bulkhead: git's history")  # which has the .env files
    result = checkout.run("true")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert checkout.sh(TREE) == before


def test_68_a_denied_file_stays_so_when_it_is_saved_or_made_outside(checkout):
    codes = ["open('.env')", "open('.env.local')", "open('new/deep/.env')", "open(f'/proc/self/fd/{held}')"]
    with checkout.running() as call:
        assert call("held = os.open('.env', os.O_PATH)") == "ok"
        checkout.sh("sed -i s/SECRET/NEW/ .env; echo x > .env.local; mkdir -p new/deep; echo x > new/deep/.env")
        assert [call(code) for code in codes] == ["EACCES"] * 4
    assert set(checkout.calls(codes[:3], confined=False).values()) == {"ok"}


def test_68_a_denied_path_in_a_read_only_tree_stays_so_too(checkout):
    checkout.sh("mkdir ../docs; echo x | tee ../docs/key ../docs/open")
    with checkout.running("--ro", "../docs", "--deny", "../docs/key") as call:
        checkout.sh("sed -i s/x/y/ ../docs/key")
        assert [call("open('../docs/key')"), call("open('../docs/open')")] == ["EACCES", "ok"]


def test_69_gits_settings_stay_protected_when_git_rewrites_them_outside(checkout):
    with checkout.running() as call:
        checkout.sh("git switch -qc topic; git push -qu origin topic")
        assert call("open('.git/config', 'a')") == "EACCES"
        assert call("assert os.system('git config core.fsmonitor \"touch ran\" 2> /dev/null')") == "ok"
        # And what its user sets up meanwhile.
        checkout.sh("mkdir tools; touch shared.ini; git config core.hooksPath tools")
        checkout.sh("git config include.path ../shared.ini")
        assert [call("open('tools/pre-commit', 'x')"), call("open('shared.ini', 'a')")] == ["EACCES"] * 2
    assert checkout.sh("git status > /dev/null; ls ran 2> /dev/null || true") == ""
    assert checkout.sh("git config core.fsmonitor 'touch ran'; git status > /dev/null; ls ran") == "ran\n"


SPIN = """
import os, select, sys
got = 0
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    for path, flags in [(".env", os.O_RDONLY), (".git/config", os.O_WRONLY), (".git/config.lock", os.O_WRONLY)]:
        try:
            os.close(os.open(path, flags))
            got += 1
        except (PermissionError, FileNotFoundError):
            pass
print(got)
"""
REPLACE = """
import os, sys
for _ in range(int(sys.argv[1])):
    for path, new in (".env", ".env.new"), (".git/config", ".git/config.lock"):
        with open(path) as old, open(new, "x") as file:
            file.write(old.read())
        os.rename(new, path)
"""


@pytest.mark.parametrize("confined", [True, False])
def test_a_workload_that_spins_gets_neither_file_while_each_is_replaced(checkout, confined):
    launcher = [checkout.program, "run", "--policy", checkout.policy, "--"] if confined else []
    with subprocess.Popen([*launcher, "python3", "-Sc", SPIN], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          cwd=checkout.work, **checkout.options) as spinner:
        spinner.stdout.readline()
        assert checkout.execute("python3", "-Sc", REPLACE, 10_000 if confined else 100).returncode == 0
        assert (int(spinner.communicate("\n")[0]) == 0) == confined


def test_70_no_chmod_weakens_the_next_run(checkout):
    checkout.works("chmod 600 a/b; chmod 000 a")
    assert checkout.calls(["os.chmod('a', 0o700)", "os.chmod('a/b', 0o700)", "open('a/b/.env.local')"]).popitem() == (
        "open('a/b/.env.local')", "EACCES")
    # What a closed directory holds is unknown: here a symlink, and git's settings.
    checkout.sh("ln -s ../file scripts/key")
    for closed, flags in ("scripts", ["--deny", "scripts/key"]), (".git", []):
        checkout.works(f"chmod 600 {closed}")
        result = checkout.run("true", flags=flags)
        assert result.returncode == 125 and "unreachable: " in result.stderr and closed in result.stderr
        checkout.sh(f"chmod 700 {closed}")


def test_71_without_user_namespaces_it_does_not_start_and_says_what_mends_that(checkout):
    run = [*WITHOUT_NAMESPACES, checkout.program, "run", "--policy", checkout.policy]
    before = checkout.sh(TREE)
    result = checkout.execute(*run, "--", "cat", ".env")
    assert (result.returncode, result.stdout) == (125, "") and checkout.sh(TREE) == before
    assert "sudo sysctl -w user.max_user_namespaces=" in result.stderr and "--accept-gap mounts" in result.stderr
    asked = checkout.execute(*WITHOUT_NAMESPACES, checkout.program, "why", "--policy", checkout.policy, "read", ".env")
    assert "would not start" in asked.stdout
    result = checkout.execute(*run, "--accept-gap", "mounts,supervisor", "--", "cat", "file")
    assert result.stdout == "1\n" and "bulkhead: mounts: " in result.stderr


def test_71_doctor_prints_an_apparmor_profile_for_this_program(checkout):
    profile = checkout.execute(checkout.program, "doctor", "--apparmor-profile").stdout
    assert f'"{checkout.program}" flags=(unconfined)' in profile and "userns," in profile


def take_the_listener():
    """A process has one seccomp listener, so a container that uses it leaves none for a supervisor."""
    libc = ctypes.CDLL(None)
    allow = (ctypes.c_uint64 * 1)(0x7fff0000 << 32 | 6)
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    listener = libc.syscall({"x86_64": 317, "aarch64": 277}[os.uname().machine], 1, 8,
                            (ctypes.c_uint64 * 2)(1, ctypes.addressof(allow)))
    os.dup2(listener, 0)


def test_without_a_supervisor_it_starts_only_if_told_and_protects_what_exists(checkout):
    before = checkout.sh(TREE)
    result = checkout.run("true", preexec_fn=take_the_listener)
    assert result.returncode == 125 and "--accept-gap supervisor" in result.stderr
    checkout.sh("touch .env.example; chmod 600 a/b")
    checkout.policy.write_text(checkout.policy.read_text() + "accept_gaps: [supervisor]\n")
    expected = {"open('.env')": "EACCES", "open('.git/config', 'a')": "EROFS", "os.chmod('a/b', 0o700)": "EROFS",
                "open('a/inner/.git/config', 'a')": "EROFS", "open('.env.example', 'a')": "ok"}
    assert checkout.run(*PYTHON, *expected, preexec_fn=take_the_listener).stdout.split() == list(expected.values())
    assert checkout.sh(f"chmod 700 a/b; rm .env.example; {TREE}") == before


def test_72_the_target_of_a_matching_symlink_and_a_continued_hooks_path_are_protected(checkout):
    checkout.sh(r"""mkdir config my-hooks; mv .env config/dev; ln -s config/dev .env; touch config/b
                    ln -s ../../config/b a/b/.env; printf '[core]\n\thooksPath = my-\\\nhooks\n' >> .git/config""")
    checkout.refuses(["open('.env')", "open('config/dev')", "open('config/b')", "open('my-hooks/pre-commit', 'x')"])


def test_73_it_starts_in_a_subdirectory(checkout):
    inside = checkout.work / "a/b"
    checkout.works("echo 2 > ../../file; git commit -qam two", cwd=inside)
    assert "Permission denied" in checkout.run("cat", "../../.env", cwd=inside).stderr
    checkout.policy.write_text(checkout.policy.read_text().replace("CHECKOUT", "WORKDIR"))
    advice = checkout.run("true", cwd=inside).stderr
    assert "${CHECKOUT}" in advice and "--rw" not in advice


def test_73_the_checkout_is_never_the_home_nor_one_further_out(checkout):
    checkout.sh("git init -q ..; mkdir ../plain")
    assert checkout.why("read", "../.ssh/id", cwd=checkout.home / "plain").returncode == 1
    checkout.policy.write_text('filesystem_policy: {read_write: ["${CHECKOUT}"]}')
    assert "Permission denied" in checkout.run("mv", ".git", "old", cwd=checkout.work / "a/inner").stderr


LISTEN = "s = socket.socket(socket.AF_UNIX); s.bind({!r}); s.listen(); os.rename({!r}, {!r})"


@pytest.mark.parametrize("has_policy", [True, False])
def test_74_a_socket_outside_is_out_of_reach_however_it_got_its_name(checkout, has_policy):
    if not has_policy:
        checkout.policy.write_text("version: 1")
    with subprocess.Popen([*PYTHON, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=checkout.work,
                          **checkout.options) as server:
        def listen(name):
            print(repr(f"{name}_{LISTEN}".format("tmp", "tmp", name).replace("; s.", f"; {name}_s.")),
                  file=server.stdin, flush=True)
            assert server.stdout.readline() == "ok\n"

        listen("early")
        with checkout.running() as call:
            listen("late")
            assert [call("connect('early')"), call("connect('late')")] == ["EACCES"] * 2
            assert call(LISTEN.format("tmp", "tmp", "own") + "; connect('own')") == "ok"
            assert checkout.calls(["connect('own')"], confined=False) == {"connect('own')": "ok"}
        assert set(checkout.calls(["connect('early')", "connect('late')"], confined=False).values()) == {"ok"}
        assert checkout.calls(["connect('own')"]) == {"connect('own')": "ECONNREFUSED"}


def test_75_libgit2_finds_a_checkout_that_an_earlier_release_has_damaged(checkout):
    opens = ("import ctypes.util; git = ctypes.CDLL(ctypes.util.find_library('git2')); git.git_libgit2_init()\n"
             "print(git.git_repository_open(ctypes.byref(ctypes.c_void_p()), b'.'))")
    checkout.sh("echo . > .git/commondir")
    assert checkout.execute("python3", "-c", opens).stdout != "0\n"
    checkout.works("true")
    assert checkout.execute("python3", "-c", opens).stdout == "0\n"


def test_76_a_tracked_example_file_changes_with_the_branch(checkout):
    checkout.sh("""cd ../../origin; echo 1 > .env.example; git add .; git commit -qm one; cd ../home/work; git pull -q
                   cd ../../origin; echo 2 > .env.example; git commit -qam two; cd ../home/work; git fetch -q""")
    assert checkout.works("""git switch -qc topic; echo 2 > file; git commit -qam mine; git rebase -q origin/HEAD
                             cat .env.example; git switch -q -; cat .env.example; git status -suno""") == "2\n1\n"


def test_77_a_dependency_may_ship_any_name_and_nothing_protected_moves_there(checkout):
    checkout.sh("mkdir -p node_modules/p; touch node_modules/p/.env node_modules/p/.env.example")
    checkout.works("rm -r node_modules; mkdir -p node_modules/.p; touch node_modules/.p/.env; mv node_modules/{.p,p}")
    checkout.refuses(["os.rename('a/b', 'node_modules/b')", "os.rename('a', '.env.example')"], "EXDEV")


@pytest.mark.parametrize("spelling", ["**/*.{pem,key}", "**/*.pem/", "*.pem", "**.pem", "a/*.pem", "**/.*\\.pem$"])
def test_79_a_spelling_holds_or_is_refused_with_the_right_one(checkout, spelling):
    checkout.sh("touch x.pem a/x.pem")
    result = checkout.run("cat", "a/x.pem", flags=["--deny", f"{checkout.work}/{spelling}"])
    assert "x.pem: Permission denied" in result.stderr or (result.returncode == 125 and "/**/" in result.stderr)


@pytest.mark.parametrize("path", [".tool.json", ".my-agent/deep/state", ".tool-state", ".tool.cfg/state"])
def test_80_advice_is_narrow_and_works(checkout, path):
    remedy = json.loads(checkout.why("--json", "write", f"../{path}").stdout)["remedy"]
    first, _, flags = remedy.rpartition("add ")
    assert flags.rstrip("/") == f"--rw {checkout.home}/{path.split('/')[0]}"
    checkout.sh(first.removeprefix("run ").removesuffix(", and "))
    checkout.works(f"[ -e $(dirname ../{path}) ] || mkdir -p $(dirname ../{path}); echo x > ../{path}",
                   flags=flags.split())


@pytest.mark.parametrize("question", [["read", "../.ssh/id"], ["write", "../.bashrc"], ["read", ".."],
                                      ["write", "../.ssh/new"], ["write", "../.config/autostart/x.desktop"]])
def test_80_no_advice_opens_keys_or_start_up_files(checkout, question):
    assert json.loads(checkout.why("--json", *question).stdout)["remedy"].startswith("none is advised")


def test_80_run_names_the_program_that_no_rule_grants(checkout):
    checkout.sh("mkdir ../versions; cp /bin/true ../versions/1; ln -s ../../versions/1 ../.local/bin/agent")
    assert checkout.run("agent").stderr.endswith(f"add --ro {checkout.home}/versions/1\n")
    assert checkout.run("agent", flags=["--ro", checkout.home / "versions/1"]).returncode == 0


def test_81_a_missing_directory_is_made_but_only_if_the_command_starts(checkout):
    flags = ["--rw", checkout.home / ".my-agent"]
    assert checkout.run("true", flags=[*flags, "--layers", "landlock"]).returncode == 125
    assert checkout.why(*flags, "write", "../.my-agent/state").returncode == 0
    assert not (checkout.home / ".my-agent").exists()
    result = checkout.run("touch", "../.my-agent/state", flags=flags)
    assert result.returncode == 0 and "my-agent" not in result.stderr and (checkout.home / ".my-agent/state").exists()


@pytest.mark.parametrize("flags", [[], ["--layers", "landlock", "--accept-gap", "mounts,supervisor"],
                                   ["--layers", "mounts", "--accept-gap", "landlock,supervisor"]])
@pytest.mark.parametrize("source", ["/var/tmp", "/opt"])
def test_82_why_says_what_run_does(checkout, flags, source):
    """The home is a bind mount of a directory that `developer` makes private, or grants."""
    script = f"""mount -t tmpfs none {source}; cp -a {checkout.home} {source}/home
                 mount --bind {source}/home {checkout.home}
                 cd {checkout.work}; exec unshare --map-user=1 --map-group=1 "$@" """
    around = ["unshare", "-Urm", "sh", "-ec", script, "sh", checkout.program]
    questions = [("read", ".env"), ("read", "../.ssh/id"), ("write", "../.bashrc"), ("write", "file")]
    codes = [f"open({path!r}, {'ar'[access == 'read']!r})" for access, path in questions]
    result = checkout.execute(*around, "run", "--policy", checkout.policy, *flags, "--", *PYTHON, *codes)
    answers = [checkout.execute(*around, "why", "--policy", checkout.policy, *flags, *each).returncode
               for each in questions]
    assert [int(each != "ok") for each in result.stdout.split()] == answers, result.stderr
    assert flags or answers == [1, source == "/var/tmp", 1, 0]


def test_111_thirty_runs_start_at_once_in_a_new_checkout(checkout):
    command = [checkout.program, "run", "--policy", checkout.policy, "--", "sh", "-c", "echo ../x > .git/commondir"]
    runs = [subprocess.Popen(command, cwd=checkout.work, stderr=subprocess.PIPE, **checkout.options) for _ in range(30)]
    lines = [line for run in runs for line in run.communicate()[1].splitlines() if "git's history" not in line]
    assert lines == ["sh: 1: cannot create .git/commondir: Permission denied"] * 30
    assert not (checkout.work / ".git/commondir").exists()


def test_112_a_missing_config_worktree_cannot_be_made(checkout):
    attack = "git config -f .git/config.worktree core.fsmonitor 'touch ran'"
    assert checkout.run("sh", "-c", f"{attack} || printf x > .git/config.worktree").stderr.count("denied") == 2
    then = "git sparse-checkout set a; git status > /dev/null; ls ran 2> /dev/null || true"
    assert (checkout.sh(then), checkout.sh(f"{attack}; {then}")) == ("", "ran\n")


def test_113_check_refuses_a_pattern_that_is_too_intricate_for_the_agent(checkout):
    checkout.policy.write_text(f'filesystem_policy: {{deny: ["/w/**/*a{"?" * 14}"]}}')
    result = checkout.execute(checkout.program, "check", checkout.policy)
    assert result.returncode == 2 and "too intricate" in result.stderr


def test_check_prints_the_plan_that_run_would_make(checkout):
    plan = json.loads(checkout.execute(checkout.program, "check", "--json", checkout.policy).stdout)
    cache = checkout.works("dirname $XDG_CACHE_HOME").strip()
    assert (plan["layers"], plan["supervised"], plan["refusal"]) == (
        ["landlock", "mounts", "supervisor"], [cache, str(checkout.work)], None)
    assert json.loads(checkout.why("--json", "read", "file").stdout)["layers"] == plan["layers"]


def test_denials_last_has_what_the_latest_sandbox_was_refused(checkout):
    def last():
        result = checkout.execute(checkout.program, "denials", "--last", "--json")
        return [(each["comm"], each["reason"], each["path"], each["count"])
                for each in map(json.loads, result.stdout.splitlines())]

    checkout.run("cat", ".env", ".env", "file", "../.ssh/id")
    assert last() == [("cat", "denied", f"{checkout.work}/.env", 2),
                      ("cat", "undeclared", f"{checkout.home}/.ssh/id", 1)]
    checkout.run("git", "config", "core.pager", "x")
    assert "core.pager is not among" in checkout.execute(checkout.program, "denials", "--last", "--json").stdout
    checkout.works("true")
    assert last() == []
