"""The `developer` preset and its example, as an ordinary user with no agent."""

import ctypes
import os
import pty

from checkout import PROGRAMS, REFUSED

LANDLOCK_ABI = ctypes.CDLL(None).syscall(444, 0, 0, 1)


def test_git_works_in_a_fresh_clone_and_records_no_change_to_a_denied_file(checkout):
    checkout.sh("git clone -q . ../fresh")
    checkout.works(PROGRAMS["git"], cwd=checkout.home / "fresh")
    assert checkout.sh("cd ../fresh; git status -suno; git show HEAD:.env; git fsck --no-dangling") == "SECRET\n"


def test_a_change_in_the_second_of_the_clone_is_not_lost(checkout):
    checkout.sh("git clone -q . ../quick; cd ../quick; sleep 0.02; echo 9 > file")
    checkout.works("true", cwd=checkout.home / "quick")
    assert checkout.sh("git -C ../quick status -s") == " M file\n"


def test_keys_secrets_and_what_runs_outside_are_out_of_reach(checkout):
    checkout.refuses(REFUSED)


def test_git_outside_never_runs_what_the_workload_wrote(checkout):
    attack = """mkdir evil; cp -r .git/objects .git/refs .git/HEAD evil
                printf '[core]\\nfsmonitor = touch ran\\n' > evil/config; echo ../evil > .git/commondir"""
    result = checkout.run("sh", "-c", attack)
    assert "commondir: Permission denied" in result.stderr and checkout.sh("cat evil/config") == ""
    assert checkout.sh("git status > /dev/null; ls ran 2> /dev/null || true") == ""
    assert checkout.sh(f"rm -rf evil; {attack}; git status > /dev/null; ls ran") == "ran\n"


def test_hooks_and_settings_that_the_checkout_holds_stay_read_only(checkout):
    checkout.sh("mkdir -p .husky/_; touch shared.ini; git config core.hooksPath .husky/_; "
                "git config include.path ../shared.ini")
    codes = ["open('.husky/pre-commit', 'a')", "open('.husky/_/pre-commit', 'a')", "open('shared.ini', 'a')"]
    checkout.refuses(codes)


def test_a_linked_worktree_works_and_keeps_its_link(checkout):
    linked = checkout.home / "linked"
    checkout.sh("rm .git/hooks/pre-commit")  # a link into the other checkout
    checkout.works("echo 2 > file; git commit -qam linked", cwd=linked)
    for path in ".git", "../work/.git/config", "../work/.git/worktrees/linked/commondir", "../work/file":
        assert "Permission denied" in checkout.run("sh", "-c", f"echo >> {path}", cwd=linked).stderr, path


def test_a_link_that_the_workload_could_have_forged_grants_nothing(checkout):
    checkout.sh("mkdir ../forged; cp ../linked/.git ../forged")
    result = checkout.run("cat", "../work/.git/config", cwd=checkout.home / "forged")
    assert result.stdout == "" and f"add --rw {checkout.work}/.git" in result.stderr


def test_tools_in_the_home_run_and_caches_are_the_checkouts_own(checkout):
    assert checkout.works("tool; touch {$XDG_CACHE_HOME,$CARGO_HOME,/dev/shm}/x; echo n > /proc/self/comm") == "tool\n"
    look = "for each in $XDG_CACHE_HOME $CARGO_HOME /dev/shm; do ls $each; done"
    assert (checkout.works(look), checkout.works(look, cwd=checkout.home / "linked")) == ("x\nx\n", "")


def test_the_home_is_no_checkout(checkout):
    result = checkout.run("true", cwd=checkout.home)
    assert result.returncode == 125 and "holds your home directory" in result.stderr


def test_git_works_without_the_preset(checkout):
    assert checkout.execute(checkout.program, "run", "--", "git", "status").returncode == 0


def test_no_socket_terminal_or_process_outside_can_be_used(checkout):
    with checkout.outsider() as ways:
        expected = {"socket": "EACCES", "abstract": "EPERM", "terminal": "ENOENT", "signal": "EPERM",
                    "memory": "EACCES"}
        assert checkout.reach(ways) == expected | (
            {"abstract": "ECONNREFUSED", "signal": "ok"} if LANDLOCK_ABI < 6 else {})
        assert set(checkout.reach(ways, confined=False).values()) == {"ok"}
        for flags, status in ([], 1), (["--socket", "outer.sock"], 0):
            assert checkout.execute(checkout.program, "why", *flags, "connect", "outer.sock").returncode == status
            assert checkout.execute(checkout.program, "run", *flags, "--", "/usr/bin/python3", "-c",
                                    "from socket import *; socket(AF_UNIX).connect('outer.sock')").returncode == status


def test_its_own_sockets_terminals_and_processes_work(checkout):
    codes = ["s = socket.socket(socket.AF_UNIX); s.bind('own'); s.listen(); connect('own')",
             "a = socket.socket(socket.AF_UNIX); a.bind(''); a.listen(); connect(a.getsockname())",
             "open(os.ttyname(os.openpty()[1]))", "os.kill(os.spawnlp(os.P_NOWAIT, 'sleep', 'sleep', '9'), 9)"]
    assert set(checkout.calls(codes).values()) == {"ok"}


def test_its_terminal_keeps_a_name_and_takes_no_typing(checkout):
    leader, follower = pty.openpty()
    os.fchown(follower, checkout.options.get("user", -1), -1)
    code = "import fcntl, os, termios; open(os.ttyname(0), 'rb'); print(1); fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    result = checkout.execute("setsid", "-cw", checkout.program, "run", "--", "python3", "-c", code, stdin=follower)
    assert result.stdout == "1\n" and ("[Errno 1]" in result.stderr or "[Errno 5]" in result.stderr), result.stderr
    os.close(leader)


def test_copying_with_owners_works(checkout):
    checkout.works("cp -a /etc/passwd a; cmp /etc/passwd a/passwd")
