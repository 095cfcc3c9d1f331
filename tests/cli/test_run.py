"""`run` with no agent, on this machine's own kernel."""

import ctypes
import os
import pty
import signal
import struct

import pytest


def test_confines_a_shell_to_its_directory(bulkhead, sh, top):
    sh("mkdir work other; echo secret > other/file")
    script = "echo made > file; cat file; cat ../other/file; echo x > ../other/new; ls ../other"
    result = bulkhead("run", "--rw", ".", "--", "bash", input=script, cwd=top / "work")
    assert (result.stdout, result.stderr.count("Permission denied")) == ("made\n", 2)
    assert result.stderr.count("Read-only file system") == 1 and "bulkhead" not in result.stderr
    assert sh("ls other; cat other/file; echo x > other/new") == "file\nsecret\n"


@pytest.mark.parametrize("command, status", [(["sh", "-c", "exit 42"], 42), (["no-such-program"], 127),
                                             (["/etc/passwd"], 126), (["sh", "-c", "kill $$"], -signal.SIGTERM)])
def test_returns_the_commands_status(bulkhead, command, status):
    assert bulkhead("run", "--", *command).returncode == status


def test_passes_the_commands_words_untouched(bulkhead):
    words = ["[a,b]", "--rw", "--", "", "a b"]
    assert bulkhead("run", "--", "printf", "%s\\n", *words).stdout.splitlines() == words


def test_leaves_no_privilege(bulkhead):
    status = bulkhead("run", "--", "cat", "/proc/self/status").stdout
    assert "NoNewPrivs:\t1" in status and "CapPrm:\t0000000000000000" in status


@pytest.mark.parametrize("flags, cause", [(["--layers", "bpf"], "no agent answers"), (["--rw", "/"], "/ is refused"),
                                          (["--user", "daemon"], "only root"), (["--policy", "gone"], "cannot read")])
def test_refuses_to_start(bulkhead, top, flags, cause):
    result = bulkhead("run", *flags, "--", "touch", "started")
    assert result.returncode == 125 and cause in result.stderr
    assert not (top / "started").exists()


def test_a_missing_path_is_skipped_and_the_rest_enforced(bulkhead, sh):
    sh("mkdir work; echo secret > file")
    result = bulkhead("run", "--rw", "work", "--ro", "gone", "--", "cat", "file")
    assert "gone does not exist; skipped" in result.stderr and "file: Permission denied" in result.stderr
    assert sh("cat file") == "secret\n"


def test_hard_requirement_takes_a_device_and_a_regular_file(bulkhead, sh, top):
    sh("echo data | tee listed other")
    (top / "p.yaml").write_text(f"filesystem_policy: {{read_write: [/dev/null, {top}/listed]}}\n"
                                "landlock: {compatibility: hard_requirement}")
    result = bulkhead("run", "--policy", "p.yaml", "--", "sh", "-c", "echo >/dev/null && echo new >listed; cat other")
    assert result.stderr == "cat: other: Permission denied\n"
    assert sh("cat listed other") == "new\ndata\n"


def reject_scopes():
    """Fails landlock_create_ruleset for an attribute that is long enough to hold scopes."""
    program = [(0x20, 0, 0, 0), (0x15, 0, 3, 444), (0x20, 0, 0, 24), (0x25, 0, 1, 16), (6, 0, 0, 0x50007),
               (6, 0, 0, 0x7fff0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    libc = ctypes.CDLL(None)
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    assert libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code))) == 0
    assert libc.syscall(444, bytes([1] + [0] * 23), 24, 0) == -1


def test_file_rules_hold_on_a_kernel_that_rejects_scopes(bulkhead, sh):
    sh("mkdir work; echo secret > file")
    result = bulkhead("run", "--rw", "work", "--", "cat", "file", preexec_fn=reject_scopes)
    assert result.stderr == "cat: file: Permission denied\n"
    sh("echo 'filesystem_policy: {}' > p.yaml")
    assert "can signal the user's other processes" in bulkhead("check", "p.yaml", preexec_fn=reject_scopes).stdout


def test_the_command_is_the_launchers_process_and_keeps_its_terminal(binary, execute):
    leader, follower = pty.openpty()
    script = "set -m; echo $$; sleep 60 & kill -STOP %1; bg >/dev/null; kill %1; wait %1; echo $? >/dev/tty"
    result = execute("setsid", "-cw", "sh", "-c", 'echo $$; exec "$@"', "sh", binary, "run", "--", "bash", "-c", script,
                     stdin=follower)
    outer, inner = result.stdout.split()
    assert outer == inner and os.read(leader, 100).split()[-1] in (b"143", b"147")


CLEAN = "filesystem_policy:\n  read_only:\n    - TOP/données\n  read_write:\n    - TOP/wörk\n"


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "  \n\n"),
                                  CLEAN.replace("\n", "\r"), CLEAN.replace("ées", "ées/").replace("- ", "-   ")])
def test_a_file_as_people_save_it_gives_the_same_sandbox(bulkhead, sh, top, text):
    sh("mkdir données wörk; echo data > données/f")
    (top / "p.yaml").write_bytes(text.replace("TOP", str(top)).encode())
    result = bulkhead("run", "--policy", "p.yaml", "--", "sh", "-c", "cp données/f wörk; cat wörk/f; rm données/f")
    assert result.stdout == "data\n" and result.stderr.endswith("Read-only file system\n")
    assert result.stderr.count("\n") == 1
