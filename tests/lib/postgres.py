"""A PostgreSQL server on a Unix socket in a temporary directory, and stores to forward to it."""

import configparser
import contextlib
import glob
import os
import re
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

    def __init__(self, *settings, port=None):
        """With a port it listens on the loopback too."""
        self.port = port
        self.top = Path(tempfile.mkdtemp())
        self.top.chmod(0o777)
        self.settings = settings
        subprocess.run([program("initdb"), "--no-sync", "-U", "admin", "-A", "trust", "-E", "UTF8", "--locale=C",
                        self.top / "data"], check=True, stdout=subprocess.DEVNULL, cwd="/", **OWNER)
        (self.top / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all scram-sha-256\n"
                                                   "host all admin 127.0.0.1/32 trust\n")
        self.start()

    def start(self):
        """After a kill, the server refuses to start until the last one's processes have ended."""
        command = [program("postgres"), "-D", self.top / "data", "-k", self.top]
        command += ["-h", "127.0.0.1", "-p", str(self.port)] if self.port else ["-h", ""]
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
        return f"host={self.top} dbname={database} user={user}" + f" port={self.port}" * bool(self.port)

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

    def name(self, identity):
        """As an agent of this release does."""
        self.run("CREATE TABLE store (id TEXT)")
        self.run("INSERT INTO store VALUES (?)", [[identity]])
        return self

    def add(self, rows):
        """Each row is a dict of fields, and may have an `age` in seconds."""
        def values(row):
            moment = int((time.time() - row.get("age", 0)) * 1e6)
            whole = {**self.NUMBERS, **self.TEXTS, "time": moment, "last_time": moment, "node": self.node, **row}
            return [whole[name] for name in (*self.NUMBERS, *self.TEXTS)]

        marks = ["?"] * len(self.NUMBERS) + ["CAST(? AS TEXT)"] * len(self.TEXTS)
        self.run(f"INSERT INTO denials VALUES (NULL, {', '.join(marks)})", map(values, rows))
        return self


class AccessStore:
    """A node's store of accesses, with the schema that the source gives."""

    NUMBERS = {"time": 0, "count": 1, "pid": 7, "uid": 1000, "login_uid": 1000, "partial": 0}
    TEXTS = {"node": None, "project": "p", "owner_project": "p", "operation": "open", "access": "read",
             "path": "/data/file", "new_path": None, "comm": "cat", "job": None, "pod": None, "session": None}

    def __init__(self, directory, node):
        self.directory, self.node, self.last_id = Path(directory), node, 0
        self.directory.mkdir(exist_ok=True)
        source = (Path(__file__).resolve().parents[2] / "denials/access_store.cpp").read_text()
        self.run(re.search(r'R"\((.*?)\)";', source, re.S)[1])

    def run(self, script):
        with contextlib.closing(sqlite3.connect(self.directory / "accesses.db")) as database:
            database.executescript(script)

    def add(self, rows):
        """As Store.add(). No row counts as a repeat."""
        def values(row):
            self.last_id += 1
            whole = {**self.NUMBERS, **self.TEXTS, "time": int((time.time() - row.get("age", 0)) * 1e6),
                     "node": self.node, **row}
            return [self.last_id, self.last_id, *(whole[name] for name in names)]

        names = [*self.NUMBERS, *self.TEXTS]
        marks = ["?"] * len(self.NUMBERS) + ["CAST(? AS TEXT)"] * len(self.TEXTS)
        with contextlib.closing(sqlite3.connect(self.directory / "accesses.db")) as database, database:
            database.executemany(f"INSERT INTO accesses (id, cgroup, {', '.join(names)}) "
                                 f"VALUES (?, ?, {', '.join(marks)})", map(values, rows))
            database.execute("UPDATE store SET last_id = ?", [self.last_id])
        return self


class Pooler:
    """PgBouncer in transaction mode, before that server, with the settings that the manual shows."""

    def __init__(self, server):
        self.top = Path(tempfile.mkdtemp(dir=server.top))
        self.top.chmod(0o777)
        manual = (Path(__file__).resolve().parents[2] / "docs/fleet.md").read_text()
        settings = configparser.ConfigParser()
        settings.read_string(re.search(r"```ini\n(.*?)```", manual, re.S)[1])
        settings["databases"] = {"*": f"host={server.top}"}
        settings["pgbouncer"].update(listen_addr="", unix_socket_dir=str(self.top), auth_type="trust",
                                     auth_file=f"{self.top}/users", client_tls_sslmode="disable")
        (self.top / "users").write_text('"admin" ""\n')
        with open(self.top / "pgbouncer.ini", "w") as file:
            settings.write(file)
        self.start()

    def start(self):
        self.process = subprocess.Popen(["/usr/sbin/pgbouncer", "-q", self.top / "pgbouncer.ini"], cwd="/", **OWNER)
        while subprocess.run([program("pg_isready"), "-q", "-d", self.address()]).returncode:
            assert self.process.poll() is None
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def address(self, database="postgres"):
        return f"host={self.top} port=6432 dbname={database} user=admin"
