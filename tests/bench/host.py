"""Start-up beside bubblewrap, and a query over a large store, in wall time on this machine."""

import collections
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


def compare(work, commands):
    """Prints each command's median, and its ratio to the first. They take turns, since the machine's speed drifts."""
    subprocess.run(["hyperfine", "-N", "--style=none", "--warmup=5", "--runs=20", f"--export-json={work}/times.json",
                    *[*commands.values()] * 50], check=True, cwd=work, stderr=subprocess.DEVNULL)
    times = collections.defaultdict(list)
    for result in json.loads(Path(work, "times.json").read_text())["results"]:
        times[result["command"]] += result["times"]
    medians = [statistics.median(times[command]) for command in commands.values()]
    for name, median in zip(commands, medians):
        print(f"| {name} | {median * 1000:.2f} ms | {median / medians[0]:.2f} |")


def main(work):
    print("| Command | Median | Ratio |\n|---|---|---|")
    system = " ".join(f"--ro-bind-try /{name} /{name}" for name in "usr etc bin sbin lib lib64 proc sys".split())
    compare(work, {"bubblewrap": f"bwrap {system} --dev /dev --bind {work} {work} true",
                   "`run --rw DIR -- true`": f"{BUILD}/bulkhead run --rw {work} -- true"})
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
