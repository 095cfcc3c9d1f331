"""A coding agent's sandbox: patterns, access(2), and what lies outside it."""

import json
import os
import resource
import tempfile
from pathlib import Path

import pytest

import filesystems
from calls import PYTHON
from checkout import PROGRAMS, REFUSED, Checkout
from harness import BULKHEAD, LINUX, USER, bulkhead, child, outcome, read, sh, stored, succeeds, write
from operations import populate
from site_layout import SCRATCH, VOLUME
from test_operations import PLACES


def own_directory():
    top = Path(tempfile.mkdtemp(dir=VOLUME))
    os.chown(top, USER, USER)
    return top


def checkout_of(has_agent):
    return Checkout(BULKHEAD, own_directory(), "/run/bulkhead/agent.sock" if has_agent else "/run/none",
                    user=USER, group=USER, extra_groups=[])


def calls(flags, codes, cwd, **options):
    result = bulkhead("run", *flags, "--", *PYTHON, *codes, user=USER, cwd=cwd, **options)
    return dict(zip(codes, succeeds(result).split()))


def unconfined(top, codes):
    return succeeds(bulkhead(*PYTHON[1:], *codes, program=PYTHON[0], user=USER, cwd=top)).split()


@pytest.mark.parametrize("has_agent", [True, False], ids=["agent", "agentless"])
def test_the_example_lets_git_work_and_keeps_the_rest_out_of_reach(agent, has_agent):
    checkout = checkout_of(has_agent)
    checkout.works(PROGRAMS["git"])
    with checkout.outsider() as ways:
        expected = dict.fromkeys(ways, "EACCES") | {"signal": "EPERM"}
        if not has_agent:
            expected |= {"abstract": "EPERM", "terminal": "ENOENT"}
            if LINUX < (6, 12):
                expected |= {"abstract": "ECONNREFUSED", "signal": "ok"}
            gaps = checkout.execute(BULKHEAD, "check", checkout.policy).stdout
            assert ("signals:" in gaps, "datagrams:" in gaps) == (LINUX < (6, 12), LINUX < (7, 1))
        assert checkout.reach(ways) == expected
        assert set(checkout.reach(ways, confined=False).values()) == {"ok"}
    assert (("escape", "signal") in [each[:2] for each in agent.summary()]) == has_agent
    checkout.refuses(REFUSED)


def test_no_repository_can_be_planted_in_the_checkout(agent):
    checkout = checkout_of(has_agent=True)
    checkout.sh("mkdir evil node_modules")
    codes = ["open('a/.git', 'x')", "os.mkdir('node_modules/.git')", "os.mkdir('.git/modules')",
             "os.mkdir('a/b/.git')", "os.rename('evil', 'scripts/.git')", "open('HEAD', 'x')",
             "open('a/HEAD', 'x')"]
    assert set(checkout.calls(codes).values()) == {"EACCES"}
    assert set(checkout.calls(codes, confined=False).values()) == {"ok"}


def test_without_the_agent_no_key_is_typed_into_its_terminal(agent):
    leader, follower = os.openpty()
    if LINUX >= (6, 2):
        write("/proc/sys/dev/tty/legacy_tiocsti", "1")
    checkout = checkout_of(has_agent=False)
    typing = [*PYTHON, "import termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"]
    assert [checkout.execute("setsid", "-cw", *launcher, *typing, stdin=follower).stdout
            for launcher in ([BULKHEAD, "run", "--"], [])] == ["EPERM\n", "ok\n"]
    os.close(leader)


def test_a_pattern_holds_for_later_names_and_no_move_evades_it(agent, mounts):
    top = own_directory()
    mounts(f"-t tmpfs -o uid={USER} inner", top / "w/mounted")
    sh(f"""cd {top}; mkdir -p w/a/.git/hooks w/a/x w/b/hooks w/c out; touch w/a/.env w/mounted/.env w/c/f
           ln -s b w/link; chown -Rh {USER} .""")
    expected = {
        "open('w/b/.env', 'x')": "EACCES", "open('w/mounted/.env')": "EACCES", "os.utime('w/mounted/.env')": "EACCES",
        "c(libc.access(b'w/mounted/.env', os.R_OK))": "EACCES", "os.link('w/a/.env', 'w/l')": "EACCES",
        "os.symlink('../b', 'w/c/.git')": "EACCES", "os.rename('w/link', 'w/.git')": "EXDEV",
        "os.rename('w/b', 'w/a/x/.git')": "EXDEV",
        "os.rename('w/a/.git', 'w/a/git')": "EXDEV", "os.rename('w/a', 'out/a')": "EXDEV"}
    allowed = ["os.rename('w/c/f', 'out/f')", "os.rename('w/a', 'w/d')", "os.rename('w/d', 'w/a')"]
    flags = ["--deny", "w/**/.env", "--ro", "w/**/.git/hooks"]
    assert calls(flags, [*expected, *allowed], top) == expected | dict.fromkeys(allowed, "ok")
    denials = agent.denials()
    assert len(denials) == len(expected)
    assert [(each["reason"], each["rule"]) for each in denials[:2]] == [("denied", "--deny w/**/.env")] * 2
    assert unconfined(top, expected) == ["ok"] * len(expected)


def test_denials_last_has_those_of_the_latest_sandbox_alone(agent):
    top = own_directory()
    sh(f"cd {top}; touch first second")
    for name in "first", "second":
        assert "Permission denied" in bulkhead("run", "--deny", name, "--", "cat", name, user=USER, cwd=top).stderr
    agent.denials()
    assert [each["path"] for each in stored("--last", user=USER)] == [f"{top}/second"]


def test_a_denied_pattern_holds_in_snapshots(agent):
    top = own_directory()
    sh(f"cd {top}; mkdir -p .ssh/.snap/monday; touch .ssh/.snap/monday/id .ssh/known")
    codes = ["open('.ssh/.snap/monday/id')", "open('.ssh/known')"]
    assert list(calls(["--deny", "**/.ssh/id"], codes, top).values()) == ["EACCES", "ok"]
    assert unconfined(top, codes) == ["ok", "ok"]


@pytest.mark.parametrize("kind", ["ext4", "overlay", "nfs"])
def test_access_agrees_with_open(agent, p, kind):
    def answers(directory):
        def open_and_close(name, flags):
            os.close(os.open(directory / name, flags))

        def execute():
            os.waitpid(os.posix_spawn(directory / "program", ["true"], {}), 0)

        asked = [("file", os.R_OK), ("file", os.W_OK), ("program", os.X_OK),
                 (".", os.R_OK), (".", os.W_OK), (".", os.X_OK)]
        done = [outcome(open_and_close, "file", os.O_RDONLY), outcome(open_and_close, "file", os.O_WRONLY),
                outcome(execute), outcome(os.listdir, directory), outcome(os.mkdir, directory / "made"),
                outcome(os.chdir, directory)]
        return [os.access(directory / name, mode) for name, mode in asked], [each == "ok" for each in done]

    seen = set()
    for place in set(PLACES.values()):
        directory = filesystems.mounted(kind) / place / "access"
        child(lambda: populate(directory))
        agent.settle()
        said, done = child(lambda: answers(directory), p)
        assert said == done, place
        assert child(lambda: answers(directory))[0] == [True] * 6
        seen.add(tuple(said))
    assert len(seen) == 5
    agent.denials()


def test_access_is_refused_when_nfs_must_ask_its_server(agent, p):
    file = filesystems.mounted("nfs") / "undeclared/never-asked"
    agent.settle()
    write(filesystems.EXPORT / "vol/undeclared/never-asked")
    assert [child(lambda: os.access(file, os.R_OK), cgroup) for cgroup in (p, None)] == [False, True]
    agent.denials()


def test_access_does_not_refuse_a_file_for_its_other_name(agent, p):
    write(SCRATCH / "first-name")
    os.link(SCRATCH / "first-name", VOLUME / "undeclared/second-name")
    assert child(lambda: os.access(SCRATCH / "first-name", os.R_OK) and read(SCRATCH / "first-name"), p) == "changed"


def test_a_sandbox_signals_itself_and_what_it_nests(agent):
    script = f"sleep 60 & kill $!; {BULKHEAD} run --ro /usr -- sh -c 'echo; exec sleep 60' > f & read x < f; kill $!"
    top = own_directory()
    succeeds(bulkhead("run", "--", "sh", "-ec", f"mkfifo f; {script}", user=USER, cwd=top))


def test_3500_rules_start_under_a_limit_of_1024_descriptors(agent):
    top = own_directory()
    paths = [top / str(number) for number in range(3500)]
    child(lambda: [path.mkdir() for path in paths])
    (top / "p.yaml").write_text(json.dumps({"filesystem_policy": {"read_write": paths}}, default=str))
    results = calls(["--policy", "p.yaml"], ["open('3499/f', 'x')", "open('f', 'x')"], top,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    assert list(results.values()) == ["ok", "EACCES"]


def test_a_listed_symlink_and_the_policy_file_are_protected(agent):
    top = own_directory()
    (top / "p.yaml").write_text(f"filesystem_policy: {{read_write: [{top}], deny: [{top}/.rc]}}")
    sh(f"cd {top}; touch rc; ln -s rc .rc; chown -Rh {USER} .")
    codes = ["open('rc')", "os.unlink('.rc')", "open('p.yaml', 'a')", "os.unlink('p.yaml')"]
    assert set(calls(["--policy", "p.yaml"], codes, top).values()) == {"EACCES"}
    assert unconfined(top, codes) == ["ok"] * 4


def test_a_projects_patterns_do_not_reach_into_a_private_directory(agent):
    succeeds(bulkhead("project", "apply", "-", input="{name: spanning, filesystem_policy: {deny: [/mnt/**/key]}}"))
    policy = {"filesystem_policy": {"private": ["/mnt"], "deny": ["/mnt/**/other"]}}
    with open("/etc/private.yaml", "w") as file:
        json.dump(policy, file)
    result = bulkhead("run", "--project", "spanning", "--policy", "/etc/private.yaml", "--", "sh", "-c",
                      "echo own > /mnt/key; cat /mnt/key; echo > /mnt/other")
    succeeds(bulkhead("project", "delete", "spanning"))
    assert result.stdout == "own\n" and result.stderr.endswith("/mnt/other: Permission denied\n")
