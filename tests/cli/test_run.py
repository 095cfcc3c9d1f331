"""`run` with no agent, on this machine's own kernel."""

import signal

import pytest


def test_confines_a_shell_to_its_directory(bulkhead, sh, top):
    sh("mkdir work other; echo secret > other/file")
    script = "echo made > file; cat file; cat ../other/file; echo x > ../other/new; ls ../other"
    result = bulkhead("run", "--rw", ".", "--", "bash", input=script, cwd=top / "work")
    assert (result.stdout, result.stderr.count("Permission denied")) == ("made\n", 2 + 1)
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
