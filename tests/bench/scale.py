"""What a change to one project costs among few projects and among many, in one boot of a counting guest."""

import os
import subprocess
import sys
import time

from access import ROOT, measure_under, prepare
from harness import BULKHEAD, WORK, Agent, new_cgroup, sh, write_config
from nodes import SESSIONS, Node

ROUNDS = 4


class PatientAgent(Agent):
    def start(self, **_):
        self.process = subprocess.Popen([BULKHEAD, "agent", "--config", self.config, "--state-dir", self.state],
                                        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert any("bulkhead: enforcing" in line for line in self.process.stderr)


class LargeNode(Node):
    """Its folder only grows, and is there when the agent starts. Each project has ten roots."""

    def __init__(self):
        self.config, self.projects = WORK / "growing", 0
        write_config(self.config, {})

    def grow(self, projects):
        subprocess.run(["awk", f"""BEGIN {{ for (p = {self.projects}; p < {projects}; p++) {{
            file = "{self.config}/projects/p" p ".yaml"
            print "name: p" p "\\nroots:" > file
            for (r = 0; r < 10; r++) {{
                name = r ? sprintf("%05d-%d", p, r) : "p" p
                print "  - {SESSIONS}/" name > file
                if (p || r) print name | "xargs mkdir"
            }}
            close(file) }} }}"""], cwd=SESSIONS, check=True)
        self.projects, self.agent = projects, PatientAgent(self.config)

    def spent(self):
        """By the agent, with its workers."""
        return time.clock_gettime_ns(~self.agent.process.pid << 3 | 2)

    def changes(self, turn):
        root, new = SESSIONS / f"new-{self.projects}-{turn}", WORK / "new.yaml"
        sh(f"mkdir {root}")
        new.write_text(f"name: new\nroots: [{root}]\n")
        for words in (["add-root", "p1", root], ["share", "p1", root, "--with", "p2"],
                      ["move-root", root, "--to", "p3"], ["remove-root", "p3", root, "--release"],
                      ["set-mode", "p4", ["audit", "enforce"][turn % 2]], ["apply", new],
                      ["delete", "new", "--release"]):
            yield f"`project {words[0]}`, M", self.cost("project", *words)
        with open(self.config / "projects/p5.yaml", "a") as file:
            file.write(f"  - {root}\n")
        yield "an edited file and `reload --changed`, M", self.cost("reload", "--changed")

    def figures(self):
        figures = {"starting, M": self.spent() / 1e6}
        time.sleep(10)  # for its first look at the folder
        figures.update(self.memory())
        before = self.spent()
        time.sleep(20)
        figures["a still second, M"] = (self.spent() - before) / 20e6
        rounds = [dict(self.changes(turn)) for turn in range(ROUNDS)]
        figures.update({name: sorted(costs[name] for costs in rounds)[ROUNDS // 2] / 1e6 for name in rounds[0]})
        os.chdir(ROOT)
        accesses = measure_under(self, False, new_cgroup(project="p0"))
        return figures | {f"{name}, with what the kernel does": accesses[name] for name in ("one", "spread")}


def main(sizes):
    prepare(False)
    node, columns = LargeNode(), []
    for projects in sizes:
        node.grow(projects)
        columns.append(node.figures())
        node.agent.detach()
    print(f"| Projects | {' | '.join(f'{size:,}' for size in sizes)} |\n|---|{'---|' * len(sizes)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:,.1f}' for column in columns)} |")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10, 10_000, 100_000])
