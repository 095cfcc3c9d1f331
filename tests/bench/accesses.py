"""How fast recorded accesses are stored and forwarded, and how the questions about them grow with the store."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from postgres import Postgres, Store

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
QUESTIONS = {"a folder": ["--path", "/data/p/asked", "--since", "30d"], "a user": ["--uid", "77"],
             "a job": ["--job", "asked"]}


def milliseconds(*flags):
    times = []
    for _ in range(21):
        start = time.monotonic()
        found = subprocess.check_output([BUILD / "bulkhead", "accesses", "--json", *flags])
        times.append(time.monotonic() - start)
        assert found.count(b"\n") == 200
    return f"{statistics.median(times) * 1000:.0f}"


def measure(server, state):
    print(f"| Rows | Where | Stored a second | Bytes each | {' | '.join(f'{name}, ms' for name in QUESTIONS)} |")
    print("|---" * 7 + "|")
    for first, end in (0, 1), (1, 10):
        stored = int(subprocess.check_output([BUILD / "tests/fill_accesses", state, str(first), str(end)]))
        start = time.monotonic()
        subprocess.run([BUILD / "bulkhead", "forward", "--once", "--state-dir", state, "--to", server.address()],
                       check=True)
        forwarded = (end - first) * 1e6 / (time.monotonic() - start)
        server.sql("ANALYZE; CHECKPOINT")
        in_fleet = int(server.sql("SELECT pg_database_size('postgres')"))
        for where, rate, size, source in (("a node", stored, (state / "accesses.db").stat().st_size,
                                           ["--state-dir", state]),
                                          ("the fleet", forwarded, in_fleet, ["--fleet", server.address()])):
            cells = " | ".join(milliseconds(*source, *flags) for flags in QUESTIONS.values())
            print(f"| {end * 10**6:,} | {where} | {rate:,.0f} | {size / end / 1e6:.0f} | {cells} |", flush=True)


def main():
    server = Postgres()
    try:
        with tempfile.TemporaryDirectory() as state:
            measure(server, Store(state, "n1").directory)
    finally:
        server.remove()


main()
