"""A thousand forwarders behind one PgBouncer, which is killed again and again."""

import subprocess

from fleet_fixtures import eventually
from postgres import AccessStore, Pooler

NODES, ROUNDS, ROWS = 1000, 3, 20
PATIENCE = 900  # seconds; all nodes share this machine


def test_no_row_is_lost_or_doubled(fleet):
    def count(table):
        return int(fleet.sql(f"SELECT count(*) FROM bulkhead.{table}"))

    pooler = Pooler(fleet.server)
    stores = [fleet.store(f"n{number}", [{}] * ROWS).name(f"{number:08x}") for number in range(NODES)]
    stores += [AccessStore(store.directory, store.node).add([{}] * ROWS) for store in stores]
    forwarders = []
    try:
        for store in stores[:NODES]:
            forwarders.append(subprocess.Popen([fleet.binary, "forward", "--state-dir", store.directory, "--to",
                                                pooler.address(fleet.name)], stderr=subprocess.DEVNULL))
        eventually(lambda: fleet.sql("SELECT to_regclass('bulkhead.accesses')") and count("nodes") == NODES, PATIENCE)
        for _ in range(ROUNDS - 1):
            for index, store in enumerate(stores):
                store.add([{}] * ROWS)
                if index % NODES == NODES // 2:  # while the stores before this one are being sent
                    pooler.kill()
                    pooler.start()
        eventually(lambda: min(count("denials"), count("accesses")) >= NODES * ROUNDS * ROWS, PATIENCE)
        assert [each.poll() for each in forwarders] == [None] * NODES
    finally:
        for each in forwarders:
            each.kill()
        for each in forwarders:
            each.wait()
        pooler.kill()
    for table in "denials", "accesses":
        assert fleet.sql(f"SELECT count(*), count(DISTINCT (node, id)), max(id) FROM bulkhead.{table}") == (
            f"{NODES * ROUNDS * ROWS}|{NODES * ROUNDS * ROWS}|{ROUNDS * ROWS}")
    assert fleet.sql("SELECT sum(lost) FROM bulkhead.nodes") == "0"
