"""From the last release's package to today's, under a running workload."""

import subprocess
from pathlib import Path

from harness import BUILD
from shell import eventually, install_package, lines_of, put, sh

# It counts its denials, and prints a line at each wrong verdict.
WATCH = """echo started; count=0
    until [ -e /data/p/stop ]; do
        : < /data/p/file || echo lost; [ ! -e /data/q/file ] || echo leaked; count=$((count + 1)); sleep 0.2
    done; echo $count"""


def links():
    return set(Path("/sys/fs/bpf/bulkhead/2").glob("links-*"))


def rows():
    return lines_of("bulkhead denials --json --reason cross_project")


def test_no_verdict_is_wrong_and_no_row_is_lost():
    sh(f"rm -f /var/lib/man-db/auto-update; apt-get install -y {BUILD}/released/*.deb")
    for name in "pq":
        put(f"/data/{name}/file", "data")
        sh("bulkhead project apply -", input=f"{{name: {name}, roots: [/data/{name}]}}")
    assert sh("bulkhead --version").startswith("bulkhead 0.2.0+ab90df4")
    with subprocess.Popen(["bulkhead", "run", "--project", "p", "--", "bash", "-c", WATCH], cwd="/", text=True,
                          stdout=subprocess.PIPE) as workload:
        assert workload.stdout.readline() == "started\n"
        before = eventually(rows)
        released = links()
        install_package()
        eventually(lambda: links().isdisjoint(released))
        assert sh("bulkhead project add-root p /data/more; sleep 2; systemctl is-active bulkhead") == "active\n"
        Path("/data/p/stop").touch()
        *wrong, count = workload.communicate()[0].split()
    assert wrong == []
    eventually(lambda: sum(row["count"] for row in rows()) == int(count))
    assert {(row["id"], row["time"]) for row in before} <= {(row["id"], row["time"]) for row in rows()}


def test_the_node_is_cleared_for_the_chart():
    sh("apt-get purge -y bulkhead; rm -r /var/lib/bulkhead")
    assert not list(Path("/sys/fs/bpf/bulkhead").iterdir())
