"""Configurations of a chosen size, and what running the agent on them costs."""

import json
import re
import socket
import subprocess
from pathlib import Path

from harness import BULKHEAD, CGROUPS, WORK, Agent, read, sh, write_config

SESSIONS = Path("/data/sessions")
MEASURE = "/usr/local/bin/measure"


class Node:
    """An agent with `projects` projects, of `roots` roots each, and `cgroups` bound cgroups."""

    def __init__(self, projects, roots, cgroups, conceal=True):
        self.config = WORK / f"config-{projects}-{conceal}"
        write_config(self.config, {}, {"conceal": conceal})
        self.agent = Agent(self.config)
        staged = self.config / "staged"
        staged.mkdir()
        for project in range(projects):
            names = [f"p{project}", *(f"{project:05}-{root}" for root in range(1, roots))]
            for name in names:
                (SESSIONS / name).mkdir(exist_ok=True)
            lines = [f"name: p{project}", "roots:", *(f"  - {SESSIONS}/{name}" for name in names)]
            (staged / f"p{project}.yaml").write_text("\n".join(lines) + "\n")
        staged.replace(self.config / "projects")
        self.load = self.cost("reload")
        self.top = f"/{self.config.name}"
        for number in range(cgroups):
            self.bind(f"{self.top}-{number}", f"p{number % projects}")

    def cost(self, *arguments, rounds=1):
        """Of a command, and of the agent's part in it."""
        return int(subprocess.check_output([MEASURE, str(rounds), BULKHEAD, *map(str, arguments)], cwd="/",
                                           env={"PATH": "/usr/bin", "AGENT": str(self.agent.process.pid)}))

    @staticmethod
    def bind(cgroup, project):
        Path(f"{CGROUPS}{cgroup}").mkdir()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect("/run/bulkhead/agent.sock")
            request = {"type": "bind", "protocol": 2, "project": project, "cgroup": cgroup}
            connection.sendall(json.dumps(request).encode() + b"\n")
            assert json.loads(connection.makefile().readline())["type"] == "done"

    def memory(self):
        status = read(f"/proc/{self.agent.process.pid}/status")
        memory = {key: int(kib) / 1024 for key, kib in re.findall(r"(VmRSS|VmHWM):\s*(\d+)", status)}
        maps = json.loads(subprocess.check_output(["bpftool", "--json", "map", "show"]))
        return {"agent, MiB": memory["VmRSS"], "agent at its peak, MiB": memory["VmHWM"],
                "maps, MiB": sum(each["bytes_memlock"] for each in maps) / 2**20}

    def costs(self):
        self.cost("reload")  # memory peaks while two configurations are held
        memory, bindings = self.memory(), []
        for name in (f"{self.config.name}-new-{number}" for number in range(6)):
            sh(f"mkdir {CGROUPS}/{name}")
            bindings.append(self.cost("bind", "--project", "p1", f"/{name}"))
        start = self.cost("run", "--project", "p0", "--", "true", rounds=6)
        check = self.cost("authorize", "--project", "p0", "--", SESSIONS / "p0", rounds=6)
        return {"a whole reload, M": self.load / 1e6, "`bind`, M": min(bindings) / 1e6,
                "`run --project P -- true`, M": start / 1e6, "`authorize`, M": check / 1e6, **memory}
