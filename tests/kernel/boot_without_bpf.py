"""For a guest booted with lsm=landlock: programs attach there, and never run."""

from harness import WORK, bulkhead, write_config


def test_the_self_test_fails_and_says_why():
    write_config(WORK / "config", {"P": {}})
    result = bulkhead("agent", "--config", WORK / "config")
    assert result.returncode == 1
    assert "self-test failed" in result.stderr and "boot with lsm=" in result.stderr
    assert bulkhead("status").returncode == 1
