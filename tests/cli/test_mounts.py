"""The mounts layer and the supervisor, as an ordinary user with no agent."""

import json

import pytest

from calls import PYTHON

SNAPSHOT = "find . -printf '%p %m %s %T@ %i\\n' | sort; getfattr -R -d -m - ."


@pytest.fixture
def calls(binary, execute, top):
    """Maps each piece of Python to how it ended, under the rules or unconfined."""
    def run(codes, rules=None, flags=(), around=()):
        launcher = [binary, "run", *flags, "--"] if flags or rules else []
        if rules:
            listed = {kind: [str(top / path) for path in paths] for kind, paths in rules.items()}
            policy = {"filesystem_policy": listed, "landlock": {"compatibility": "hard_requirement"}}
            (top / "policy.yaml").write_text(json.dumps(policy))
            launcher[2:2] = ["--policy", top / "policy.yaml"]
        result = execute(*around, *launcher, *PYTHON, *codes)
        said = [line for line in result.stderr.splitlines() if "spans other projects' roots" not in line]
        assert (result.returncode, said) == (0, [])
        return dict(zip(codes, result.stdout.split()))
    return run


@pytest.fixture
def refuses(calls, sh):
    """Each call fails as given and changes nothing in w, though it succeeds unconfined."""
    def check(expected, *arguments, **options):
        before = sh(f"cd w; {SNAPSHOT}")
        assert calls(expected, *arguments, **options) == expected
        assert sh(f"cd w; {SNAPSHOT}") == before
        assert set(calls(expected, around=options.get("around", ())).values()) == {"ok"}
    return check


@pytest.mark.parametrize("rules", [{"read_write": ["w"], "read_only": ["w/golden"]}, {"read_only": ["w"]},
                                   {"read_write": ["elsewhere"]}], ids=["inside", "alone", "undeclared"])
def test_neither_contents_nor_metadata_change_outside_read_write(refuses, sh, rules):
    sh("mkdir -p elsewhere w/golden; for name in a b c; do echo data > w/golden/$name; done")
    error = "EACCES" if len(rules) == 2 else "EROFS"  # the supervisor's, or the mount's
    refuses(dict.fromkeys([
        "open('w/golden/a', 'a')", "os.truncate('w/golden/a', 0)", "os.chmod('w/golden/a', 0o600)",
        "os.utime('w/golden/a')", "os.setxattr('w/golden/a', 'user.x', b'1')", "open('w/golden/new', 'x')",
        "os.mkdir('w/golden/d')", "os.rename('w/golden/b', 'w/golden/a')", "os.unlink('w/golden/c')"], error), rules)


def test_a_narrower_rule_keeps_its_name_and_the_names_above_it(refuses, sh):
    sh("mkdir -p w/a/b/golden; echo data > w/a/b/golden/f; echo data > w/kept; echo other > w/other")
    refuses({"os.rename('w/other', 'w/kept')": "EACCES", "os.link('w/a/b/golden/f', 'w/f')": "EXDEV",
             "os.rename('w/a/b/golden', 'w/a/b/x')": "EACCES", "os.rename('w/a/b', 'w/a/x')": "EACCES",
             "os.rename('w/a', 'w/x')": "EACCES"}, {"read_write": ["w"], "read_only": ["w/a/b/golden", "w/kept"]})


def test_names_move_freely_around_a_narrower_rule(calls, sh):
    sh("mkdir -p w/a/golden w/b; touch w/b/f")
    codes = ["os.rename('w/b/f', 'w/a/f')", "os.link('w/a/f', 'w/b/g')"]
    assert set(calls(codes, {"read_write": ["w"], "read_only": ["w/a/golden"]}).values()) == {"ok"}


def test_deny_and_no_execute_hold_inside_a_writable_tree(refuses, calls, sh):
    sh("mkdir -p w/secrets w/uploads w/private/open; echo s | tee w/secrets/f w/.env; cp /bin/true w/uploads")
    sh("setfattr -n user.a -v 1 w/.env")
    rules = {"read_write": ["w", "w/private/open"], "deny": ["w/secrets", "w/.env", "w/private"],
             "no_execute": ["w/uploads"]}
    assert calls(["open('w/private/open/f', 'w')"], rules) == {"open('w/private/open/f', 'w')": "ok"}
    refuses({"open('w/secrets/f')": "EACCES", "os.listdir('w/secrets')": "EACCES", "open('w/.env')": "EACCES",
             "os.listdir('w/private')": "EACCES", "os.chmod('w/secrets', 0o700)": "EACCES",
             "os.getxattr('w/.env', 'user.a')": "EACCES",
             "import subprocess; subprocess.run('w/uploads/true')": "EACCES",
             "f = open('w/uploads/true'); mmap.mmap(f.fileno(), 1, prot=mmap.PROT_READ | mmap.PROT_EXEC)": "EACCES",
             "os.unlink('w/.env')": "EACCES"}, rules)


def test_the_workload_cannot_undo_it(calls, sh, top):
    sh("mkdir -p w/golden; touch w/golden/f w/golden/f2")
    writable = "c(libc.syscall(442, -100, b'/', 0, (ctypes.c_uint64 * 4)(0, 1), 32))"  # mount_setattr
    expected = {writable: "EPERM", "c(libc.umount2(b'w/golden/f2', 2))": "EPERM",
                "c(libc.unshare(0x10020000))": "ok",  # a user and a mount namespace of its own
                writable + " ": "EPERM", "c(libc.umount2(b'w/golden/f2', 2)) ": "EINVAL",
                "c(libc.syscall(428, -100, b'w', 1))": "EINVAL",  # open_tree, without the mounts beneath
                f"os.chmod(f'/proc/{{os.getppid()}}/root{top}/w/golden/f', 0)": "EACCES",
                "os.chmod('w/golden/f', 0)": "EROFS"}
    assert calls(expected, {"read_only": ["w"], "read_write": ["w/golden/f2"]}) == expected


def test_a_working_directory_inside_a_denied_tree_is_refused(bulkhead, sh, top):
    sh("mkdir -p w/secrets; echo secret > w/secrets/f")
    (top / "p.yaml").write_text(f"filesystem_policy: {{read_write: [{top}/w], deny: [{top}/w/secrets]}}")
    result = bulkhead("run", "--policy", top / "p.yaml", "--", "sh", "-c", "pwd -P; cat f", cwd=top / "w/secrets")
    assert (result.stdout, result.returncode) == ("", 125) and "w/secrets is denied" in result.stderr


def test_a_private_directory_is_empty_but_for_what_is_granted(calls, sh):
    sh("mkdir -p t/work t/golden; touch t/hidden")
    expected = {"assert sorted(os.listdir('t')) == ['golden', 'work']": "ok", "open('t/new', 'x')": "ok",
                "open('t/work/new', 'x')": "ok", "open('t/golden/new', 'x')": "EROFS"}
    assert calls(expected, {"private": ["t"], "read_write": ["t/work"], "read_only": ["t/golden"]}) == expected
    assert sh("ls t t/work").split() == ["t:", "golden", "hidden", "work", "t/work:", "new"]


@pytest.fixture
def config(sh, top, execute):
    sh("mkdir -p w/p w/q/sub w/p/inside w/homes/p w/homes/other; echo secret | tee w/q/sub/f w/homes/other/f")
    (top / "config/projects").mkdir(parents=True)
    (top / "config/agent.yaml").write_text(f"partitioned: [{top}/w/homes]")
    (top / "config/projects/q.yaml").write_text(f"name: Q\nroots: [{top}/w/q]")
    (top / "config/projects/p.yaml").write_text(
        f"name: P\nroots: [{top}/w/p, {top}/w/homes/p]\nmembers: {{users: [{execute('id', '-u').stdout.strip()}, 1]}}\n"
        f"filesystem_policy: {{read_write: [{top}/w]}}")
    return ["--config", top / "config"]


@pytest.mark.parametrize("flags", [["--project", "P"], ["--rw", "w"]])
def test_foreign_roots_give_enoent(refuses, config, flags):
    refuses({"open('w/q/sub/f')": "ENOENT", "os.stat('w/q/sub')": "ENOENT", "os.stat('w/homes/other')": "ENOENT",
             "os.mkdir('w/q/new')": "EROFS", "os.rename('w/q', 'w/mine')": "EBUSY"}, flags=config + flags)


def test_own_roots_work_in_a_partitioned_directory(calls, config):
    codes = ["open('w/p/f', 'x')", "open('w/homes/p/f', 'x')", "assert os.listdir('w/homes') == ['p']"]
    assert set(calls(codes, flags=[*config, "--project", "P"]).values()) == {"ok"}


def test_a_bind_mount_hides_neither_an_owner_nor_a_rule(refuses, config, sh):
    sh("mkdir w/secrets alias; echo secret > w/secrets/f")
    around = ["unshare", "-Urm", "sh", "-ec", """mount --bind w/q/sub w/p/inside; mount --rbind w alias
                                                 exec unshare --map-user=1 --map-group=1 "$@" """, "sh"]
    refuses({"open('w/p/inside/f')": "ENOENT", "open('alias/q/sub/f')": "ENOENT", "open('alias/secrets/f')": "EACCES"},
            {"read_write": ["w"], "deny": ["w/secrets"]}, [*config, "--project", "P"], around=around)


def test_a_rule_holds_for_a_missing_name(refuses, sh):
    sh("mkdir w")
    refuses({"open('w/.env', 'x')": "EACCES"}, {"read_write": ["w"], "deny": ["w/.env"]})


def test_a_file_with_no_name_cannot_get_a_denied_one(refuses, sh):
    sh("mkdir w")
    code = ("fd = os.open('w', os.O_TMPFILE | os.O_WRONLY); "
            "c(libc.linkat(-100, b'/proc/self/fd/%d' % fd, -100, b'w/.env', 0x400))")
    refuses({code: "EACCES"}, {"read_write": ["w"], "deny": ["w/.env"]})


def test_a_root_behind_a_directory_that_an_earlier_run_has_closed_is_a_gap(bulkhead, config, sh, top):
    sh("mkdir w/d; mv w/q w/d/q")
    (top / "config/projects/q.yaml").write_text(f"name: Q\nroots: [{top}/w/d/q]")
    assert bulkhead("run", *config, "--project", "P", "--", "chmod", "0", "w/d").returncode == 0
    result = bulkhead("run", *config, "--project", "P", "--", "sh", "-c", "chmod 700 w/d; stat w/d/q/sub/f")
    assert result.returncode == 125 and f"run chmod u+rx {top}/w/d" in result.stderr


def test_a_root_that_is_missing_at_the_start_is_hidden_too(refuses, config, sh):
    sh("rm -r w/q")
    refuses({"os.mkdir('w/q')": "ENOENT"}, flags=[*config, "--project", "P"])


@pytest.mark.parametrize("outer", [[], ["--deny", "w/**/.env"]], ids=["plain", "supervised"])
def test_a_nested_run_narrows_and_never_widens(binary, calls, sh, execute, outer):
    sh(f"mkdir -p w/in w/out other; cp {binary} w; touch w/out/old")
    codes = ["open('w/in/f', 'x')", "open('/proc/self/maps')", "open('w/out/f', 'x')", "os.mkdir('w/out/d')",
             "open('w/out/old')", "os.listdir('other')"]
    inner = [binary, "run", "--rw", "w", *outer, "--", "w/bulkhead", "run", "--rw", "w/in", "--rw", "other"]
    refused = execute(*inner, "--", "true")
    assert refused.returncode == 125 and "add --accept-gap mounts" in refused.stderr
    result = execute(*inner, "--accept-gap", "mounts,supervisor", "--", *PYTHON, *codes)
    assert result.stdout.split() == ["ok"] * 2 + ["EACCES"] * 4, result.stderr
    assert set(calls(codes[1:]).values()) == {"ok"}
