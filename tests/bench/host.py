"""Start-up beside bubblewrap, and a query over a large store, in wall time on this machine."""

import collections
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
NOBODY = 65534


def compare(work, commands, **identity):
    """Prints each command's median, and its ratio to the first. They take turns, since the machine's speed drifts."""
    subprocess.run(["hyperfine", "-N", "--style=none", "--warmup=5", "--runs=20", f"--export-json={work}/times.json",
                    *[*commands.values()] * 50], check=True, cwd=work, stderr=subprocess.DEVNULL, **identity)
    times = collections.defaultdict(list)
    for result in json.loads(Path(work, "times.json").read_text())["results"]:
        times[result["command"]] += result["times"]
    medians = [statistics.median(times[command]) for command in commands.values()]
    for name, median in zip(commands, medians):
        print(f"| {name} | {median * 1000:.2f} ms | {median / medians[0]:.2f} |")


def compare_starts(work, who, **identity):
    system = " ".join(f"--ro-bind-try /{name} /{name}" for name in "usr etc bin sbin lib lib64 proc sys".split())
    binary = shutil.copy(BUILD / "bulkhead", work)
    compare(work, {f"bubblewrap, as {who}": f"bwrap {system} --dev /dev --bind {work} {work} true",
                   f"`run --rw DIR -- true`, as {who}": f"{binary} run --rw {work} -- true"}, **identity)


def main(work):
    print("| Command | Median | Ratio |\n|---|---|---|")
    is_root = os.geteuid() == 0
    compare_starts(work, "root" if is_root else "a user")
    if is_root:
        with tempfile.TemporaryDirectory() as theirs:
            os.chown(theirs, NOBODY, NOBODY)
            compare_starts(theirs, "a user", user=NOBODY, group=NOBODY, extra_groups=[])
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
        main(directory)
