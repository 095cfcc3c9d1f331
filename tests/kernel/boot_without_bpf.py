"""For a guest booted with lsm=landlock, where no BPF LSM program would ever run."""

from harness import WORK, bulkhead, write_config


def test_the_agent_does_not_start_and_says_why():
    write_config(WORK / "config", {"P": {}})
    result = bulkhead("agent", "--config", WORK / "config")
    assert result.returncode == 1
    assert "bpf is not an active security module: boot with lsm=" in result.stderr
    assert bulkhead("status").returncode == 1
