"""What a network filesystem does to names behind the workload's back."""

import json
import os
import signal
import subprocess

import pytest

import filesystems
from harness import USER, attempt, become, bulkhead, child, eventually, read, sh, succeeds, write


@pytest.mark.parametrize("kind", ["nfs", "fuse"])
def test_a_file_that_is_replaced_while_it_is_open_keeps_its_rules(agent, p, kind):
    directory = filesystems.mounted(kind) / "own/replaced"
    child(lambda: os.mkdir(directory))
    agent.settle()

    def leftover_of(name):
        """The descriptor that keeps it, and its path."""
        child(lambda: [write(directory / each, each) for each in (name, "new")])
        os.seteuid(USER)
        fd = os.open(directory / name, os.O_RDONLY)
        os.rename(directory / "new", directory / name)
        [path] = [*directory.glob(".nfs*"), *directory.glob(".fuse_hidden*")]
        os.seteuid(0)
        return fd, path

    def run(denied, *command):
        return bulkhead("run", "--project", "P", "--deny", denied, "--", *command, user=USER)

    for denied in directory / "key", f"{directory.parent}/**/key":
        fd, leftover = leftover_of("key")
        for command in ["cat", leftover], ["ln", leftover, directory / "taken"], ["mv", leftover, directory / "taken"]:
            result = run(denied, *command)
            assert result.stdout == "" and result.stderr.endswith("Permission denied\n"), result.stderr
        assert bulkhead("why", "--project", "P", "--deny", denied, "read", leftover, user=USER).returncode == 1
        assert attempt(None, read, directory / "taken") == "ENOENT" and child(lambda: read(leftover)) == "key"
        assert attempt(p, read, leftover) == "ok", "no rule of the project tells the names in the directory apart"
        os.close(fd)
        eventually(lambda: leftover.name not in child(lambda: os.listdir(directory)))
    own = f"""import os; file = open("{directory}/own", "w+"); os.unlink(file.name); fd = file.fileno()
os.ftruncate(fd, 9); os.fchmod(fd, 0o600); os.utime(fd); open(f"/proc/self/fd/{{fd}}")"""
    succeeds(run(f"{directory}/**/key", "/usr/bin/python3", "-S", "-c", own))


def test_ps_finds_who_holds_a_directory_that_the_server_has_moved_to_another_project(agent, p):
    top, server = filesystems.mounted("nfs"), filesystems.EXPORT / "vol"
    names = ["given", "renamed", "deleted", "still"]
    child(lambda: [os.makedirs(top / "own" / name / "inner", 0o700) for name in names])
    agent.settle()
    holders = [subprocess.Popen(["cat"], stdin=subprocess.PIPE,
                                preexec_fn=lambda: (become(p), os.chdir(top / "own" / name / "inner")))
               for name in names]
    try:
        sh(f"cd {server}; mv own/given foreign; mv own/renamed own/other; rm -r own/deleted")
        for _ in "before", "after the client has forgotten the old name":
            [stale] = map(json.loads, succeeds(bulkhead("ps", "--stale", "--json")).splitlines())
            assert stale["stale"] == [
                {"pid": holders[0].pid, "path": f"{top}/own/given/inner", "reason": "unknown_location"}]
        succeeds(bulkhead("kill", "--project", "P", "--stale"))
        assert [holders[0].wait(), *(each.poll() for each in holders[1:])] == [-signal.SIGKILL, None, None, None]
    finally:
        for holder in holders:
            holder.kill()
            holder.wait()
