"""A large config folder on NFS, which another machine changes."""

import os
from pathlib import Path

import filesystems
from harness import Agent, attempt, bulkhead, eventually, new_cgroup, sh, succeeds, write_config
from site_layout import UNDECLARED

SERVER = filesystems.EXPORT / "config"


def test_its_commands_and_its_edits_are_followed_without_a_whole_load(node):
    sh(f"mkdir /mnt/config; mount {filesystems.export('config')} /mnt/config")
    write_config(SERVER, {f"p{number}": {"roots": [f"/data/p{number}"], "filesystem_policy": {"include": []}}
                          for number in range(260)})
    node.agent = agent = Agent(Path("/mnt/config"))
    cgroup, saved = new_cgroup(project="p0"), agent.state / "last-good-config.cbor"
    before = saved.stat().st_ino

    def becomes(verdict):
        eventually(lambda: attempt(cgroup, os.stat, UNDECLARED) == verdict)

    succeeds(bulkhead("project", "add-root", "p7", UNDECLARED, "--config", SERVER))
    becomes("ENOENT")
    (SERVER / "projects/p7.yaml").write_text("name: p7")
    succeeds(bulkhead("reload", "--changed"))
    assert attempt(cgroup, os.stat, UNDECLARED) == "ok"
    (SERVER / "projects/p7.yaml").write_text(f"name: p7\nroots: [{UNDECLARED}]")
    becomes("ENOENT")
    assert saved.stat().st_ino == before, "a whole load replaces this file"
    agent.denials()
    node.clear()
