"""How fast many nodes forward to one PostgreSQL, and how its queries grow with the table."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from postgres import Postgres, Store

BULKHEAD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build")) / "bulkhead"
NODES, ROWS_EACH = 200, 5000
QUERIES = {"by job": ["--job", "asked"], "by project and hour": ["--project", "asked", "--since", "1h"]}
# Thirty days, in which the questions match the same 200 rows whatever the size.
FILL = """
INSERT INTO bulkhead.denials (id, time, last_time, count, pid, uid, partial, enforced, node, project, reason, operation,
                              access, path, layer, comm, exe, job)
SELECT id, time, time, 1, 7, 1000, false, true, 'n' || id % 200, {project}, 'undeclared', 'open', 'read',
       ('/data/shared/sets/' || id)::bytea, 'bpf', 'python3', '/usr/bin/python3', {job}
FROM generate_series({first}, {last}) AS id,
     LATERAL (SELECT now() - interval '{span}' * ({last} - id) / ({last} - {first}) AS time) AS made
"""


def measure_forwarding(server, work):
    stores = [Store(work / f"n{node}", f"n{node}").add(
        {"age": (ROWS_EACH - row) / 10, "project": f"p{(node + row) % 100}", "job": str(node * 10 + row // 500),
         "path": f"/data/shared/sets/{node}/part-{row}.parquet"} for row in range(ROWS_EACH)) for node in range(NODES)]
    start = time.monotonic()
    command = [BULKHEAD, "forward", "--once", "--to", server.address(), "--state-dir"]
    running = [subprocess.Popen([*command, store.directory]) for store in stores]
    ends = [os.wait4(process.pid, 0) for process in running]
    seconds = time.monotonic() - start
    rows = int(server.sql("SELECT count(*) FROM bulkhead.denials"))
    assert rows == NODES * ROWS_EACH and not any(status for _, status, _ in ends)
    size = int(server.sql("SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('bulkhead.denials')"))
    own = sum(usage.ru_utime + usage.ru_stime for _, _, usage in ends)
    print(f"{NODES} nodes forward {rows:,} rows at {rows / seconds:,.0f} a second. The forwarders take "
          f"{own / rows * 1e6:.1f} µs of CPU for each, and the database {size / rows:.0f} bytes.\n", flush=True)


def milliseconds(server, flags):
    times = []
    for _ in range(21):
        start = time.monotonic()
        found = subprocess.check_output([BULKHEAD, "denials", "--json", "--fleet", server.address(), *flags])
        times.append(time.monotonic() - start)
        assert found.count(b"\n") == 200
    return statistics.median(times) * 1000


def measure_queries(server):
    server.sql("""TRUNCATE bulkhead.denials; SET timezone = 'UTC';
                  SELECT bulkhead.make_partition('denials', date_trunc('day', now()) - day * interval '1 day', '1 day')
                  FROM generate_series(-1, 31) AS day""")
    server.sql(FILL.format(project="'asked'", job="'asked'", first=-200, last=-1, span="1 minute"))
    print(f"| Rows | {' | '.join(f'{name}, ms' for name in QUERIES)} |\n|---|---|---|")
    for first, last in (1, 10**6), (10**6 + 1, 10**7):
        server.sql(FILL.format(project="'p' || id % 100", job="id / 500", first=first, last=last, span="30 days"))
        server.sql("ANALYZE; CHECKPOINT")
        cells = " | ".join(f"{milliseconds(server, flags):.0f}" for flags in QUERIES.values())
        print(f"| {last:,} | {cells} |", flush=True)


def main():
    server = Postgres(f"max_connections={NODES + 10}")
    try:
        with tempfile.TemporaryDirectory() as work:
            measure_forwarding(server, Path(work))
        measure_queries(server)
    finally:
        server.remove()


main()
