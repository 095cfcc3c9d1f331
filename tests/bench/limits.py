"""What the largest inputs cost: a tree of a million entries through the gateway, and files of up to 16 MiB."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from gateway_client import Gateway

BULKHEAD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build")) / "bulkhead"
SIZE = 15 << 20
RULES = "filesystem_policy:\n  read_only:\n"
ROOTS = "name: p\nroots:\n"


def filled(head, line_of, tail="", lines=SIZE, limit=SIZE):
    parts, size = [head], len(head + tail)
    while len(parts) <= lines and (size := size + len(part := line_of(len(parts)))) < limit:
        parts.append(part)
    return "".join(parts) + tail


def deep(number):
    return f"  - /{number}{'/a' * 250}\n"


FILES = {
    "15 MiB of paths": lambda: filled(RULES, lambda n: f"  - /d/{n}\n"),
    "15 MiB in one bracketed list": lambda: filled(RULES + "    [", lambda n: f"/{n},", "]"),
    "2 MiB of empty lines": lambda: filled("version: 1", lambda n: "\n" * 100, limit=2 << 20),
    "2 MiB of the deepest paths": lambda: filled(RULES, deep, limit=2 << 20),
    "290,000 values in one bracketed list": lambda: filled(RULES + "    [", lambda n: "a,", "]", lines=290_000),
    "a policy of 49,000 paths": lambda: filled(RULES, lambda n: f"  - /data/sets/{n}\n", lines=49_000),
    "a project of 49,000 roots": lambda: filled(ROOTS, lambda n: f"  - /data/sessions/{n}\n", lines=49_000),
    "a project with 2 MiB of the deepest roots": lambda: filled(ROOTS, deep, limit=2 << 20),
}


def measure_files(work):
    print("| File | `check` | Seconds | MiB |\n|---|---|---|---|")
    for name, make in FILES.items():
        Path(work, "f.yaml").write_text(make())
        result = subprocess.run(["time", "-f", "%e %M", BULKHEAD, "check", f"{work}/f.yaml"], text=True,
                                stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds, kib = result.stderr.split()[-2:]
        verdict = "refuses" if result.returncode else "loads"
        print(f"| {name} | {verdict} | {seconds} | {int(kib) / 1024:.0f} |", flush=True)


def measure_gateway(work):
    """One directory, since that is the tree that costs most to list."""
    root = Path(work, "data/p")
    root.mkdir(parents=True)
    for number in range(249_000):  # just under the limit for an archive
        os.mknod(root / f"entry-with-a-long-name-{number}", 0o644)
    Path(work, "projects").mkdir()
    Path(work, "projects/p.yaml").write_text(f"{{name: p, roots: [{root}]}}")
    print("\n| Route | Requests at once | Seconds | The gateway's peak, MiB |\n|---|---|---|---|")
    for route, count in ("tree", 20), ("archive", 1):
        gateway = Gateway([BULKHEAD, "gateway", "--root", root.parent, "--config", work, "--listen", "127.0.0.1:0"],
                          Path(work, "log"))
        start = time.monotonic()
        url = f"{gateway.address}/files/{route}?path=/p&project_id=p"
        clients = [subprocess.Popen(["curl", "-sf", "-o", "/dev/null", "-w", "%{size_download}", url],
                                    stdout=subprocess.PIPE) for _ in range(count)]
        assert all(int(client.communicate()[0]) > 25_000_000 and client.returncode == 0 for client in clients)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]
        print(f"| `/files/{route}` | {count} | {time.monotonic() - start:.0f} | {int(peak) / 1024:.0f} |", flush=True)
        gateway.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        measure_files(directory)
        measure_gateway(directory)
