"""A PostgreSQL server on a Unix socket in a temporary directory, and stores to forward to it."""

import contextlib
import glob
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

OWNER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}  # it refuses root


def program(name):
    return max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))


class Postgres:
    """The role `admin` needs no password, and all others do."""

    def __init__(self, *settings):
        self.top = Path(tempfile.mkdtemp())
        self.top.chmod(0o777)
        self.settings = settings
        subprocess.run([program("initdb"), "--no-sync", "-U", "admin", "-A", "trust", "-E", "UTF8", "--locale=C",
                        self.top / "data"], check=True, stdout=subprocess.DEVNULL, cwd="/", **OWNER)
        (self.top / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all scram-sha-256\n")
        self.start()

    def start(self):
        """After a kill, the server refuses to start until the last one's processes have ended."""
        command = [program("postgres"), "-D", self.top / "data", "-k", self.top, "-h", ""]
        deadline = time.monotonic() + 180
        self.process = None
        while not self.process or subprocess.run([program("pg_isready"), "-q", "-d", self.address()]).returncode:
            assert time.monotonic() < deadline, (self.top / "log").read_text()
            if not self.process or self.process.poll() is not None:
                with open(self.top / "log", "a") as log:
                    self.process = subprocess.Popen(command + [f"--{each}" for each in self.settings], stderr=log,
                                                    cwd="/", **OWNER)
            time.sleep(0.05)

    def kill(self):
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)  # so that it neither starts nor reaps a child
        children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True).stdout.split()
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def remove(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.top)

    def address(self, database="postgres", user="admin"):
        return f"host={self.top} dbname={database} user={user}"

    def psql(self, script, address):
        return subprocess.run([program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", address], input=script, text=True,
                              capture_output=True)

    def sql(self, script, database="postgres"):
        result = self.psql(script, self.address(database))
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()


class Store:
    """A node's store, in the first version of its schema."""

    NUMBERS = {"time": 0, "last_time": 0, "count": 1, "pid": 7, "uid": 1000, "cgroup": 9, "partial": 0, "enforced": 1}
    TEXTS = {"node": "", "project": "p", "owner_project": "", "reason": "undeclared", "operation": "open",
             "access": "read", "path": "/data/file", "layer": "bpf", "rule": "", "comm": "cat", "exe": "/usr/bin/cat",
             "job": "", "pod": "", "session": ""}

    def __init__(self, directory, node):
        self.directory, self.node = Path(directory), node
        self.directory.mkdir(exist_ok=True)
        columns = [f"{name} INTEGER" for name in self.NUMBERS] + [f"{name} TEXT" for name in self.TEXTS]
        self.run(f"CREATE TABLE denials (id INTEGER PRIMARY KEY AUTOINCREMENT, {', '.join(columns)})")
        self.run("PRAGMA user_version = 1")

    def run(self, statement, rows=((),)):
        with contextlib.closing(sqlite3.connect(self.directory / "denials.db")) as database, database:
            database.executemany(statement, rows) if rows != ((),) else database.execute(statement)

    def add(self, rows):
        """Each row is a dict of fields, and may have an `age` in seconds."""
        def values(row):
            moment = int((time.time() - row.get("age", 0)) * 1e6)
            whole = {**self.NUMBERS, **self.TEXTS, "time": moment, "last_time": moment, "node": self.node, **row}
            return [whole[name] for name in (*self.NUMBERS, *self.TEXTS)]

        marks = ["?"] * len(self.NUMBERS) + ["CAST(? AS TEXT)"] * len(self.TEXTS)
        self.run(f"INSERT INTO denials VALUES (NULL, {', '.join(marks)})", map(values, rows))
        return self
