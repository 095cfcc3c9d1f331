"""What the rules between workloads add to the loopback, in one boot of a counting guest."""

import shutil
import signal
import subprocess

from harness import BUILD, BULKHEAD, CGROUPS, WORK, Agent, new_cgroup, write_config

ALLOW = [f"10.{number}.0.0/{16 + number % 16}" for number in range(100)]


def measure(server="", client=""):
    lines = subprocess.check_output([BUILD / "tests/measure_sockets", *(f"{CGROUPS}{each}/cgroup.procs" for each in (
        server, client))], text=True).splitlines()
    return {name: int(cost) for name, cost in (line.split("\t") for line in lines)}


def main():
    WORK.mkdir()
    shutil.copy(BUILD / "bulkhead", BULKHEAD)
    shutil.copy(BUILD / "bulkheadd", f"{BULKHEAD}d")
    nothing = measure()
    write_config(WORK / "config", {"P": {"network": {"allow": ALLOW}}})
    agent = Agent(WORK / "config")
    cgroups = [new_cgroup(project="P") for _ in range(2)]
    agent.process.send_signal(signal.SIGSTOP)
    columns = {"unbound": measure(), "between two workloads": measure(*cgroups)}
    agent.kill()
    print(f"| Added to | nothing | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for name, base in nothing.items():
        print(f"| {name} | {base:,} |", *(f"{each[name] / base - 1:.1%} |" for each in columns.values()))


main()
