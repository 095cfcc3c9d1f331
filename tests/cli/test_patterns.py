"""Patterns, ${WORKDIR} and the flags of `run` and `why`, with no agent."""

import ctypes
import errno
import json
import mmap
import os
import resource
import struct

import pytest

from calls import PYTHON


@pytest.fixture
def policy(top):
    def write(rules, more=""):
        (top / "p.yaml").write_text(f"filesystem_policy: {json.dumps(rules, default=str)}\n{more}")
        return ["--policy", top / "p.yaml"]
    return write


@pytest.fixture
def check(bulkhead, execute):
    """Each call ends as given under the flags, and succeeds unconfined."""
    def call(flags, expected, **options):
        result = bulkhead("run", *flags, "--", *PYTHON, *expected, **options)
        assert dict(zip(expected, result.stdout.split())) == expected, result.stderr
        assert execute(*PYTHON, *expected, **options).stdout.split() == ["ok"] * len(expected)
        return result.stderr.splitlines()
    return call


def test_a_pattern_holds_at_any_depth_and_a_plain_path_overrides_it(check, bulkhead, policy, sh, top):
    sh("""mkdir -p 'w[*]' && cd 'w[*]'; mkdir -p a/b/.git/hooks a/hooks .env.d/open bin shut; cp /bin/true bin/x.bin
          touch .env a/b/.env.1 .env.d/f .env.d/open/f .env.d/open/.env .env.example shut/.env; chmod 300 shut""")
    flags = policy({"read_write": ["${WORKDIR}", "${WORKDIR}/.env.d/open"], "deny": ["${WORKDIR}/**/.env*"],
                    "read_only": ["${WORKDIR}/**/.git/hooks/", "${WORKDIR}/.env.example"],
                    "no_execute": ["${WORKDIR}/**/?.[a-c]in"]})
    reads = {".env": "EACCES", "a/b/.env.1": "EACCES", ".env.d/f": "EACCES", ".env.d/open/.env": "EACCES",
             "shut/.env": "EACCES", ".env.d/open/f": "ok", ".env.example": "ok"}
    notes = check(flags, {**{f"open({path!r})": result for path, result in reads.items()},
                          "open('a/b/.git/hooks/x', 'a')": "EACCES", "open('a/hooks/x', 'a')": "ok",
                          "os.posix_spawn('bin/x.bin', ['x'], {})": "EACCES",
                          "os.rename('a/b/.git', 'a/b/git')": "EXDEV"}, cwd=top / "w[*]")
    assert not notes
    for path, result in reads.items():
        assert bulkhead("why", *flags, "read", path, cwd=top / "w[*]").returncode == (result != "ok"), path


def test_no_execute_holds_for_an_inherited_file_that_has_lost_its_name(check, policy, sh, top):
    sh("mkdir -p w/uploads; cp /bin/true w/uploads/x")
    flags = policy({"read_write": [top / "w"], "no_execute": [top / "w/uploads"]})
    mapping = "__import__('mmap').mmap(0, 1, {}, {})".format
    with open(top / "w/uploads/x") as file:
        sh("rm w/uploads/x")
        check(flags, {mapping(mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC): "EACCES",
                      mapping(mmap.MAP_PRIVATE, mmap.PROT_READ): "ok"}, cwd=top / "w", stdin=file)


def refuse_memfd_create():
    number = {"x86_64": 319, "aarch64": 279}[os.uname().machine]
    load_number, skip_unless, give = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0), (skip_unless, 0, 1, number), (give, 0, 0, 0x50000 | errno.EPERM),
             (give, 0, 0, 0x7fff0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privs, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privs, 1, 0, 0, 0) == 0
    assert prctl(seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0) == 0


def test_a_removed_file_stays_denied_where_no_memfd_can_be_made(check, sh, top):
    sh("mkdir w; echo SECRET > w/.env")
    held = os.open(top / "w/.env", os.O_PATH)
    sh("rm w/.env")
    check(["--deny", "**/.env"], {"open('/proc/self/fd/0')": "EACCES"},
          cwd=top / "w", stdin=held, preexec_fn=refuse_memfd_create)
    os.close(held)


def test_a_memfd_can_be_opened_again(check):
    check(["--deny", "**/.env"], {"open('/proc/self/fd/%d' % os.memfd_create('own'))": "ok"})


def test_a_pattern_grants_nothing(check, sh, top):
    sh("mkdir -p w 'other/**'; touch other/f 'other/**/f'")
    check(["--ro", "../other/**/f"], {"open('../other/f')": "EACCES", "open('../other/**/f')": "EACCES",
                                      "open('new', 'a')": "ok"}, cwd=top / "w")


def test_a_projects_pattern_holds(check, volume, sh, top):
    sh(f"""touch data/sessions/p1/sub/a.key; sed -i 's#{{read_only#{{deny: ["{volume}/sessions/**/*.key"], read_only#' \
               config/projects/P.yaml""")
    check(["--config", top / "config", "--project", "P"],
          {"open('data/sessions/p1/sub/a.key')": "EACCES", "open('data/sessions/p1/sub/file', 'a')": "ok"})


def test_a_flag_that_only_takes_away_leaves_the_rest_of_a_project(check, volume, top):
    check(["--config", top / "config", "--project", "P", "--deny", volume / "sessions/p1/sub"],
          {"open('data/sessions/p1/sub/file')": "EACCES", "open('data/sessions/p1/file', 'a')": "ok",
           "open('data/shared/file')": "ok", "open('data/unlisted/file')": "EACCES"})


@pytest.mark.parametrize("rules, cause", [
    ('{read_write: ["/a/**/b"]}', "can only take rights away"), ('{deny: ["/a/**"]}', "one or two names"),
    ('{deny: ["/a/**/b/c/d"]}', "one or two names"), ('{deny: ["/*/**/b"]}', "DIR is a plain path"),
    ('{deny: ["/a/**/**/b"]}', "cannot follow"), ('{deny: ["/a/**/[b"]}', "classes"),
    ('{deny: ["**/b"]}', "not an absolute"),
    ("{read_only: [${HOME}/ds]}", "put quotes around"),
    (json.dumps({"deny": [f"/a/**/{n}" for n in range(129)]}), "the limit is 128 patterns")])
def test_a_bad_rule_is_named(bulkhead, top, rules, cause):
    (top / "p.yaml").write_text(f"version: 1\nfilesystem_policy: {rules}")
    result = bulkhead("check", "p.yaml")
    assert result.returncode == 2 and "p.yaml:2" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("kind, reading", [("deny", "EACCES"), ("read_only", "ok")])
def test_a_listed_symlink_protects_itself_and_its_target(check, policy, sh, top, kind, reading):
    sh("mkdir -p w/dotfiles; touch w/dotfiles/rc; ln -s dotfiles/rc w/.rc")
    check(policy({"read_write": [top / "w"], kind: [top / "w/.rc"]}, "landlock: {compatibility: hard_requirement}"),
          {"open('w/.rc')": reading, "os.chmod('w/dotfiles/rc', 0o600)": "EACCES", "os.unlink('w/.rc')": "EACCES"})


def test_a_symlink_that_a_workload_made_grants_nothing(check, policy, sh, top):
    sh("mkdir w; touch key; ln -s ../key w/.rc")
    [note] = check(policy({"read_write": [top / "w"], "read_only": [top / "w/.rc"]}), {"open('w/.rc')": "EACCES"})
    assert "list its target" in note


def test_3500_rules_start_under_a_limit_of_1024_descriptors(check, policy, sh, top):
    sh("mkdir w; cd w; for kind in a b c; do seq -f $kind%g 1200 | xargs mkdir; done")
    paths = {kind: [top / f"w/{kind}{n}" for n in range(1, 1201)] for kind in "abc"}
    flags = policy({"read_only": [top / "w"], "read_write": paths["a"] + paths["b"], "deny": paths["c"]})
    check(flags, {"open('w/b999/f', 'a')": "ok", "open('w/f', 'a')": "EROFS", "os.listdir('w/c999')": "EACCES",
                  "import resource; assert resource.getrlimit(7) == (512, 1024)": "ok"},
          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (512, 1024)))


@pytest.mark.parametrize("kind, status", [("read_only", 2), ("deny", 125)])
def test_the_working_directory_does_not_open_a_protected_tree(bulkhead, policy, sh, top, kind, status):
    sh("mkdir -p ds/sub; echo data > ds/sub/f; ln -s ds link")
    result = bulkhead("run", *policy({"include_workdir": True, kind: [top / "link"]}), "--", "sh", "-c", "echo > f",
                      cwd=top / "ds/sub")
    assert result.returncode == status and "working directory" in result.stderr and sh("cat ds/sub/f") == "data\n"


def test_a_working_directory_that_a_private_one_hides_is_refused(bulkhead, sh, top):
    sh("mkdir -p t/sub w")
    result = bulkhead("run", "--rw", top / "w", "--private", top / "t", "--", "true", cwd=top / "t/sub")
    assert result.returncode == 125 and f"lies in the private {top}/t" in result.stderr


@pytest.mark.parametrize("flags", [["--private", "t"], ["--private", "/tmp"]])
def test_tmpdir_keeps_working(bulkhead, sh, top, flags):
    sh("mkdir -p t/mine w")
    environment = {"PATH": "/usr/bin", "TMPDIR": f"{top}/t/mine", "BULKHEAD_SOCKET": "/none"}
    assert bulkhead("run", "--rw", "w", "--ro", ".", *flags, "--", "mktemp", env=environment).returncode == 0
    assert f"TMPDIR is {top}/t/mine" in bulkhead("run", "--rw", "w", "--", "mktemp", env=environment).stderr


def test_a_sandbox_cannot_change_its_policy_or_the_config_folder(check, policy, sh, top):
    policy({"read_write": [top]})
    sh("mkdir -p d config/projects; cp p.yaml d; ln -s d/p.yaml link.yaml")
    check(["--policy", "link.yaml", "--config", "config"],
          {"open('d/p.yaml', 'a')": "EACCES", "open('config/projects/new.yaml', 'a')": "EACCES",
           "open('d/new', 'a')": "ok", "os.unlink('link.yaml')": "EACCES", "os.rename('d', 'e')": "EACCES"})


def test_a_missing_user_is_named_with_its_line_and_the_remedy(bulkhead, policy):
    flags = policy({}, "process:\n  run_as_user: no-such-user")
    for result in bulkhead("run", *flags, "--", "true"), bulkhead("check", flags[1]):
        assert "p.yaml:3: there is no user no-such-user; add --user self" in result.stderr
    assert bulkhead("run", *flags, "--user", "self", "--", "true").returncode == 0


def test_a_limit_on_user_namespaces_is_named(binary, execute):
    script = 'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all "$@"'
    result = execute("unshare", "-Ur", "sh", "-ec", script, "sh", binary, "run", "--layers", "mounts", "--", "true")
    assert result.returncode == 125 and "user.max_user_namespaces is 0" in result.stderr


def test_why_takes_runs_flags_and_names_the_one_that_mends(bulkhead, sh, top):
    sh("mkdir w; touch f")
    for flags, status in ([], 1), (["--include", "developer"], 0):
        assert bulkhead("why", *flags, "write", "/var/tmp/f").returncode == status
    refused = bulkhead("why", "write", "../f", cwd=top / "w")
    assert refused.returncode == 1 and f"add --rw {top}/f" in refused.stdout
    assert bulkhead("why", "--rw", top / "f", "write", "f").returncode == 0


def test_an_exception_does_not_follow_a_symlink_that_a_workload_may_have_made(bulkhead, policy, sh, top):
    sh("mkdir -p w/api; ln -s api w/vendor")
    flags = policy({"read_write": [top / "w"], "deny": [top / "w/**/.env"], "except": [top / "w/vendor/**/.e*"]})
    result = bulkhead("run", *flags, "--", "true")
    assert result.returncode == 125 and "which a workload may replace" in result.stderr


def test_the_target_of_a_matching_symlink_is_denied_in_a_read_only_tree(check, sh):
    sh("mkdir -p r/api; touch r/api/dev; ln -s dev r/api/.env")
    check(["--ro", "r", "--deny", "r/**/.env"], {"open('r/api/.env')": "EACCES", "open('r/api/dev')": "EACCES"})
