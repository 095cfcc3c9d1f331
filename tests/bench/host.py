"""Start-up beside bubblewrap, and a query over a large store, in wall time on this machine.

Given a program, such as an installed one, this times only the start of that.
"""

import collections
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
NOBODY = 65534


def compare(work, commands, turns=50, **identity):
    """Prints each command's median, and its ratio to the first. They take turns, since the machine's speed drifts."""
    subprocess.run(["hyperfine", "-N", "--style=none", "--warmup=5", "--runs=20", f"--export-json={work}/times.json",
                    *[*commands.values()] * turns], check=True, cwd=work, stderr=subprocess.DEVNULL, **identity)
    times = collections.defaultdict(list)
    for result in json.loads(Path(work, "times.json").read_text())["results"]:
        times[result["command"]] += result["times"]
    medians = [statistics.median(times[command]) for command in commands.values()]
    for name, median in zip(commands, medians):
        print(f"| {name} | {median * 1000:.2f} ms | {median / medians[0]:.2f} |")


def compare_starts(program, work, who, **identity):
    system = " ".join(f"--ro-bind-try /{name} /{name}" for name in "usr etc bin sbin lib lib64 proc sys".split())
    binary = shutil.copy(program, work)
    compare(work, {f"bubblewrap, as {who}": f"bwrap {system} --dev /dev --bind {work} {work} true",
                   f"`run --rw DIR -- true`, as {who}": f"{binary} run --rw {work} -- true"}, **identity)


def as_bubblewrap(binary, work, **identity):
    """The mounts that `developer` makes there. Bubblewrap needs none to keep a directory's name."""
    table = subprocess.check_output([binary, "run", "--include", "developer", "--", "cat", "/proc/self/mountinfo"],
                                    cwd=work, text=True, stderr=subprocess.DEVNULL, **identity)
    before = {line.split()[4]: line.split()[3] for line in Path("/proc/self/mountinfo").read_text().splitlines()}
    words = ["bwrap --ro-bind / / --dev /dev"]
    for point, options in sorted({line.split()[4]: line.split()[5] for line in table.splitlines()}.items()):
        if point in ("/tmp", "/var/tmp", "/dev/shm"):
            words.append(f"--tmpfs {point}")
        elif point != "/dev/pts" and (options.startswith("rw") or point not in before) and point != f"{work}/.git":
            words.append(f"--{'bind' if options.startswith('rw') else 'ro-bind'} {point} {point}")
    return " ".join(words)


def compare_developer(binary, work, **identity):
    subprocess.run(["git", "init", "-q", work], check=True, **identity)
    run = f"{binary} run --include developer"
    compare(work, {"bubblewrap with the same mounts": f"{as_bubblewrap(binary, work, **identity)} true",
                   "`run --include developer -- true`": f"{run} -- true"}, **identity)


def main(work, program=None):
    print("| Command | Median | Ratio |\n|---|---|---|")
    is_root = os.geteuid() == 0
    compare_starts(program or BUILD / "bulkhead", work, "root" if is_root else "a user")
    if is_root:
        with tempfile.TemporaryDirectory() as theirs:
            os.chown(theirs, NOBODY, NOBODY)
            compare_starts(program or BUILD / "bulkhead", theirs, "a user", user=NOBODY, group=NOBODY, extra_groups=[])
    if program:
        return
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if is_root else {}
    with tempfile.TemporaryDirectory(dir="/home" if is_root else Path.home()) as home:
        os.chown(home, identity.get("user", -1), -1)
        compare_developer(shutil.copy(BUILD / "bulkhead", home), f"{home}/checkout",
                          env={"PATH": "/usr/bin", "HOME": home}, **identity)
    queries = {}
    for rows in 100_000, 1_000_000:
        state = tempfile.mkdtemp(dir=work)
        subprocess.run([BUILD / "tests/fill_store", state, str(rows)], check=True)
        query = f"{BUILD}/bulkhead denials --state-dir {state} --project p0 --since 1h"
        assert subprocess.check_output([*query.split(), "--json"]).count(b"\n") == 100
        queries[f"`denials --project P --since 1h`, {rows:,} rows"] = query
    compare(work, queries)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(directory, *sys.argv[1:])
