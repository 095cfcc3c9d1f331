"""An HPC site on NFSv4 with root_squash, and `run` on it with and without the agent."""

import functools
import json
import os
from pathlib import Path

import filesystems
from harness import REPOSITORY, USER, bulkhead, sh

HPC = Path("/hpc")
SERVER = filesystems.EXPORT / "hpc"
SANDBOX = 2000
EXAMPLES = REPOSITORY / "policy/examples"
READ_ONLY = ["tools", "datasets", "shared-results"]


@functools.cache
def make_site():
    """The sandbox user owns everything, and squashed root cannot look inside."""
    arguments = filesystems.export("hpc")
    sh(f"""
        cd {SERVER}; mkdir -p {" ".join(READ_ONLY)} other workspace/golden locked/inner
        for directory in {" ".join(READ_ONLY)} other workspace/golden; do
            for name in a b c; do printf data > $directory/$name; done
        done
        printf '#!/bin/sh\\necho solved > "$1"\\n' > tools/solve; chmod +x tools/solve
        chown -R {SANDBOX}:{USER} .; chmod -R g+w,o-rwx .; chown 3000:3000 locked
        mkdir {HPC}; mount {arguments} {HPC}; chmod 1777 /tmp
    """)


class Launcher:
    def __init__(self, config, has_agent):
        self.has_agent = has_agent
        self.environment = {**os.environ, "BULKHEAD_CONFIG": str(config)}
        if not has_agent:
            self.environment["BULKHEAD_SOCKET"] = "/run/no-agent.sock"

    def __call__(self, *words, policy=None, **options):
        """`policy` is an example's name, or a policy's contents."""
        flags = []
        if policy:
            text = (EXAMPLES / policy).read_text() if isinstance(policy, str) else json.dumps(policy, default=str)
            Path("/etc/policy.yaml").write_text(text)
            flags = ["--policy", "/etc/policy.yaml"]
        return bulkhead("run", *flags, *words, env=self.environment, **options)
