"""What `who` and `--dry-run` cost beside `check`, on a config folder of 10,000 projects."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
PROJECTS, ROUNDS = 10_000, 5


def make_site(top, has_template):
    rules = {"include": ["system"], "read_only": [f"{top}/common"], "read_write": [f"{top}/scratch/${{USER}}"]}
    terms = {"members": {"users": ["nobody"], "groups": ["${PROJECT}"]}, "filesystem_policy": rules}
    for name in "config/projects", "common", "spare":
        (top / name).mkdir(parents=True)
    for number in range(PROJECTS):
        (top / f"labs/p{number}").mkdir(parents=True)
        if not has_template:
            (top / f"config/projects/p{number}.yaml").write_text(
                json.dumps({"name": f"p{number}", "roots": [f"{top}/labs/p{number}"], **terms}))
    if has_template:
        (top / "config/projects/labs.yaml").write_text(json.dumps({"discover": f"{top}/labs/${{PROJECT}}", **terms}))


def commands(top, has_template):
    yield "`check`", ["check", top / "config"]
    yield "`who`, of a root", ["who", top / "labs/p1"]
    yield "`who`, of what all can read", ["who", top / "common"]
    changes = {"allow": ["p1", top / "spare"], "share": ["p1", top / "labs/p1", "--with", "*"],
               "add-root": ["p1", top / "spare"], "remove-root": ["p1", top / "labs/p1"]}
    for name, words in changes.items():
        yield f"`project {name} --dry-run`" + ", with `*`" * (name == "share"), ["project", name, *words, "--dry-run"]
    if has_template:
        yield "`project set-mode --dry-run`, of the template", ["project", "set-mode", top / "labs", "audit",
                                                                "--dry-run"]


def seconds_of(words, top):
    start = time.perf_counter()
    subprocess.run([BUILD / "bulkhead", *words], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                   env={"BULKHEAD_CONFIG": f"{top}/config", "BULKHEAD_SOCKET": f"{top}/no-agent.sock"})
    return time.perf_counter() - start


def main():
    cells = {}
    for has_template in True, False:
        with tempfile.TemporaryDirectory() as directory:
            top = Path(directory)
            make_site(top, has_template)
            rounds = [{label: seconds_of(words, top) for label, words in commands(top, has_template)}
                      for _ in range(ROUNDS)]
            medians = {label: statistics.median(each[label] for each in rounds) for label in rounds[0]}
            for label, seconds in medians.items():
                cells.setdefault(label, []).append(f"{seconds:.2f} s ({seconds / medians['`check`']:.1f})")
    print("| Command | One template | A file for each |\n|---|---|---|")
    for label, row in cells.items():
        print(f"| {label} | {' | '.join(row + [''] * (2 - len(row)))} |")


if __name__ == "__main__":
    main()
