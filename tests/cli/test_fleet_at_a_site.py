"""What the fleet meets at a real site: a pooler, TLS, servers that hang, odd rows, wrong clocks and repeated names."""

import concurrent.futures
import gzip
import json
import lzma
import os
import shutil
import signal
import socket
import subprocess
import urllib.request

import pytest

from fleet_fixtures import eventually
from postgres import AccessStore, Pooler, Postgres, program


@pytest.fixture
def pooler(server):
    started = Pooler(server)
    yield started
    started.process.send_signal(signal.SIGCONT)
    started.kill()


def test_thirty_forwarders_start_at_once_through_a_pooler(fleet, pooler):
    stores = [fleet.store(f"n{number}", [{}] * 5) for number in range(30)]
    for store in stores:
        AccessStore(store.directory, store.node).add([{}] * 3)
    with concurrent.futures.ThreadPoolExecutor(30) as threads:
        assert {each.stderr
                for each in threads.map(lambda store: fleet.forward(store, pooler.address(fleet.name)), stores)} == {""}
    for command, count in ("denials", 150), ("accesses", 90):
        assert fleet.output(command, "--json", "--fleet", pooler.address(fleet.name)).count("\n") == count
    assert fleet.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0"


def test_a_server_that_stops_answering_is_noticed(fleet, pooler, monkeypatch):
    store = fleet.store("n1", [{}])
    monkeypatch.setenv("BULKHEAD_FLEET_TIMEOUT", "1s")
    with fleet.running("forward", "--state-dir", store.directory, "--to", pooler.address(fleet.name),
                       "--metrics-address", "127.0.0.1:0") as forwarder:
        url = f"http://{forwarder.stderr.readline().split()[-1]}/metrics"

        def is_up():
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                return b"\nbulkhead_forward_up 1" in page.read()

        eventually(is_up)
        pooler.process.send_signal(signal.SIGSTOP)
        store.add([{}])
        eventually(lambda: not is_up())
        pooler.process.send_signal(signal.SIGCONT)
        eventually(is_up)
    assert len(fleet.rows()) == 2


def test_a_statement_that_waits_for_a_lock_ends(fleet):
    store = fleet.fill("n1", [{}]).add([{}])
    with subprocess.Popen([program("psql"), "-XAtq", fleet.address], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as holder:
        print("BEGIN; LOCK bulkhead.denials; SELECT 1;", file=holder.stdin, flush=True)
        holder.stdout.readline()
        for words in ["forward", "--once", "--state-dir", store.directory], ["denials"]:
            assert "statement timeout" in fleet.run(*words, BULKHEAD_FLEET=fleet.address,
                                                    BULKHEAD_FLEET_TIMEOUT="1s").stderr
    assert fleet.forward(store).returncode == 0 and len(fleet.rows()) == 2


def test_no_row_stops_a_nodes_forwarding(fleet):
    fleet.fill("first", [{}])
    fleet.sql("""ALTER TABLE bulkhead.denials ADD CHECK (pod <> 'refused');
                 ALTER TABLE bulkhead.accesses ADD CHECK (pod <> 'refused')""")
    odd = [{"job": b"\xed\xa0\x80"}, {"job": b"a\0b"}, {"path": "/" + os.urandom(4000).hex()}, {"pod": "refused"}, {}]
    store = fleet.store("n1", [{}] * 50 + odd + [{"job": os.urandom(4000).hex()}] + [{}] * 50)
    AccessStore(store.directory, "n1").add([{}] * 50 + odd)
    result = fleet.forward(store)
    assert result.returncode == 0 and result.stderr.count("1 rows are lost: the database refuses") == 3, result.stderr
    assert [row["id"] for row in fleet.rows("--node", "n1")] == [*range(1, 54), 55, *range(57, 107)]
    answer = fleet.run("accesses", "--json", "--fleet", fleet.address)
    assert answer.stdout.count("\n") == 54 and "1 accesses have no record" in answer.stderr
    assert fleet.sql("SELECT lost FROM bulkhead.nodes WHERE node = 'n1'") == "3"


def test_a_row_from_the_future_gets_the_time_of_its_arrival(fleet):
    store = fleet.store("n1", [{"age": -86400 * days, "count": 2} for days in (3, 400, 50000)])
    AccessStore(store.directory, "n1").add([{"age": -86400 * 400}])
    for _ in range(2):
        assert fleet.forward(store).stderr == ""
    for table, count in ("denials", "3"), ("accesses", "1"):
        assert fleet.sql(f"SELECT count(*), bool_and(time <= now()) FROM bulkhead.{table}") == f"{count}|t"
        assert fleet.sql(f"SELECT count(*) FROM pg_partition_tree('bulkhead.{table}') WHERE isleaf") == "1"


def names_in_status(fleet):
    return [node["node"]
            for node in json.loads(fleet.run("status", "--json", "--fleet", fleet.address).stdout)["nodes"]]


def test_two_nodes_of_one_name_stay_apart(fleet):
    twins = [fleet.store(name, []).name(name) for name in ("aa", "bb")]
    for store in twins * 3:
        store.node = "twin"
        assert fleet.forward(store.add([{"path": f"/{store.directory.name}"}])).stderr == ""
    assert names_in_status(fleet) == ["twin~aa", "twin~bb"]
    assert [(row["node"], row["path"]) for row in fleet.rows("--node", "twin")] == [("twin~aa", "/aa"),
                                                                                    ("twin~bb", "/bb")] * 3
    assert [row["id"] for row in fleet.rows("--node", "twin~bb")] == [1, 2, 3]


def test_a_node_with_a_new_store_is_still_one_node(fleet):
    store = fleet.fill("n1", [{}])
    assert fleet.forward(store.name("aa").add([{}])).stderr == ""  # which the agent has migrated
    shutil.rmtree(store.directory)
    assert fleet.forward(fleet.store("n1", [{}]).name("bb")).stderr == ""
    assert names_in_status(fleet) == ["n1"] and [row["node"] for row in fleet.rows()] == ["n1"] * 3


def test_over_tcp_the_server_is_verified(fleet, sh, top):
    sh("""for name in server stranger; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
              -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.crt; done""")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Postgres("fsync=off", "ssl=on", f"ssl_cert_file={top}/server.crt", f"ssl_key_file={top}/server.key",
                      port=port)
    try:
        def error(more, **environment):
            return fleet.run("forward", "--once", "--state-dir", store.directory, "--to",
                             f"host=127.0.0.1 port={port} dbname=postgres user=admin {more}", HOME=str(top),
                             **environment).stderr

        store = fleet.store("n1", [{}])
        assert "add sslrootcert=FILE" in error("")
        assert "certificate verify failed" in error(f"sslrootcert={top}/stranger.crt")
        assert server.sql("SELECT to_regnamespace('bulkhead')") == ""
        assert error(f"sslrootcert={top}/server.crt") == error("sslmode=disable") == error("",
                                                                                           PGSSLMODE="require") == ""
    finally:
        server.remove()


def test_logs_are_read_as_logrotate_leaves_them(fleet, top):
    lines = fleet.output("denials", "--json", "--state-dir", fleet.store("n1", [{}] * 2000).directory).encode()
    forms = {"log": bytes(3 << 20) + lines, "log.1": b"", "log.2.gz": gzip.compress(lines),
             "log.3.xz": lzma.compress(lines),
             "log.4.gz": gzip.compress(b"")}
    for name, contents in forms.items():
        (top / name).write_bytes(contents)
    result = fleet.run("denials", "--json", "--by", "node", "--from", *(top / name for name in forms))
    assert (result.stdout, result.stderr) == ('{"node":"n1","count":6000}\n', "")
    (top / "cut.gz").write_bytes(forms["log.2.gz"][:-200])
    (top / "wide").write_bytes(lines.decode().encode("utf-16"))
    for name, cause in ("cut.gz", "cannot read"), ("wide", "is not UTF-8 text"), ("none", "No such file"):
        result = fleet.run("denials", "--from", top / name)
        assert result.returncode == 2 and cause in result.stderr
