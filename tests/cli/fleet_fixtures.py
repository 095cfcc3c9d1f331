"""A PostgreSQL for the session, and an empty database in it for each test."""

import contextlib
import itertools
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from postgres import Postgres, Store

MANUAL = (Path(__file__).resolve().parents[2] / "docs/fleet.md").read_text()
ROLES, QUERIES = re.findall(r"```sql\n(.*?)```", MANUAL, re.S)
ODD_PATH = b"/data/\xff\x1b[2J'); DROP TABLE bulkhead.denials; --\\\n"
_numbers = itertools.count()


@pytest.fixture(scope="session")
def server():
    started = Postgres("fsync=off")
    yield started
    started.remove()


class Fleet:
    def __init__(self, server, binary, top):
        self.server, self.binary, self.top = server, binary, top
        self.name = f"fleet{next(_numbers)}"
        server.sql(f"CREATE DATABASE {self.name}")
        self.address = server.address(self.name)

    def sql(self, script):
        return self.server.sql(script, self.name)

    def run(self, *words, **environment):
        return subprocess.run([self.binary, *map(str, words)], capture_output=True, text=True,
                              env={"BULKHEAD_SOCKET": f"{self.top}/no-agent.sock", **environment})

    def output(self, *words):
        result = self.run(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def store(self, node, rows):
        return Store(self.top / node, node).add(rows)

    def forward(self, store, address=None):
        return self.run("forward", "--once", "--state-dir", store.directory, "--to", address or self.address)

    def fill(self, node, rows):
        store = self.store(node, rows)
        result = self.forward(store)
        assert (result.returncode, result.stderr) == (0, "")
        return store

    def rows(self, *flags):
        lines = self.output("denials", "--json", "--fleet", self.address, *flags).splitlines()
        return [json.loads(line) for line in lines]

    @contextlib.contextmanager
    def running(self, *words):
        with subprocess.Popen([self.binary, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def fleet(server, binary, top):
    return Fleet(server, binary, top)


@pytest.fixture
def roles(fleet):
    fleet.fill("first", [{}])
    fleet.sql(ROLES)
    yield lambda role: fleet.server.address(fleet.name, role) + " password=secret"
    fleet.sql("DROP OWNED BY forwarders, gpu17, auditor; DROP ROLE forwarders, gpu17, auditor")


def eventually(condition, patience=120):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
