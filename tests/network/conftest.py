"""These tests take their process into a network of its own, so they have a run of their own.

With WITH_AGENT=1, in a guest, they run beside the agent.
"""

import json
import os
import shutil
import subprocess
import tempfile
import textwrap
import threading
from pathlib import Path

import pytest

import internet as fake

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
IDENTITY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
WITH_AGENT = bool(os.environ.get("WITH_AGENT"))
PRELUDE = """
import errno, json, os, socket, ssl, sys
def outcome(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode.get(error.errno, type(error).__name__)
def connect(host, port):
    return socket.create_connection((host, port))
def secure(host, port=443, name=None):
    return ssl.create_default_context().wrap_socket(connect(host, port), server_hostname=name or host)
def exchange(channel, request):
    channel.sendall(request)
    return b"".join(iter(lambda: channel.recv(65536), b"")).decode("latin-1")
def result(value):
    print(json.dumps(value))
"""


def rules(*endpoints, binaries=("/**",), **sections):
    return {"network_policies": {"rule": {"endpoints": endpoints, "binaries": [{"path": each} for each in binaries]}},
            **sections}


def rest(host="api.example.test", **keys):
    return {"host": host, "port": 443, "protocol": "rest", "enforcement": "enforce", **keys}


@pytest.fixture(scope="session")
def agent():
    if not WITH_AGENT:
        yield
        return
    assert os.path.exists("/run/vm"), "the agent changes the machine: run this through scripts/vm"
    os.makedirs("/etc/bulkhead/projects", exist_ok=True)
    with subprocess.Popen([BUILD / "bulkhead", "agent"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as process:
        assert any("bulkhead: enforcing" in line for line in process.stderr)
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield
        process.kill()


@pytest.fixture(scope="session")
def shared(agent):
    """It holds the programs and the servers' files."""
    fake.enter_namespaces()
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        for name in "bulkhead", "bulkhead-relay":
            shutil.copy(BUILD / name, directory)
        yield fake.Internet(Path(directory))


@pytest.fixture
def internet(shared):
    shared.reset()
    return shared


class User:
    """A *sandbox* is a list of flags, a policy as a dict, or None for no confinement."""

    def __init__(self, internet, home):
        self.internet, self.home, self.binary = internet, home, internet.top / "bulkhead"
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), "XDG_RUNTIME_DIR": str(home / "run"),
                            "SSL_CERT_FILE": str(internet.authority),
                            "BULKHEAD_SOCKET": "" if WITH_AGENT else f"{home}/no-agent.sock"}
        self.execute("mkdir", "-m700", "run", "work", cwd=home)
        self.work = home / "work"

    def flags(self, sandbox):
        if not isinstance(sandbox, dict):
            return list(sandbox)
        (self.home / "policy.yaml").write_text(json.dumps(sandbox))
        return ["--policy", self.home / "policy.yaml"]

    def start(self, sandbox, *words, env={}, **options):
        if sandbox is not None:
            words = [self.binary, "run", *self.flags(sandbox), "--ro", self.internet.authority, "--rw", ".", "--",
                     *words]
        options = {"cwd": self.home / "work", "stdin": subprocess.PIPE, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "text": True, **IDENTITY, **options}
        return subprocess.Popen(list(map(str, words)), env={**self.environment, **env}, **options)

    def run(self, sandbox, *words, **options):
        with self.start(sandbox, *words, **options) as process:
            try:
                output = process.communicate(timeout=600)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, *output)

    def execute(self, *words, **options):
        return self.run(None, *words, **options)

    def output(self, sandbox, *words, **options):
        result = self.run(sandbox, *words, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def bulkhead(self, *words, **options):
        return self.execute(self.binary, *words, **options)

    def start_python(self, sandbox, script, **options):
        return self.start(sandbox, "python3", "-uSc", PRELUDE + textwrap.dedent(script), **options)

    def python(self, sandbox, script, **options):
        """What the script gives to result()."""
        return json.loads(self.output(sandbox, "python3", "-Sc", PRELUDE + textwrap.dedent(script), **options))

    def status(self, sandbox, *words, **options):
        """Of curl's response, or 0 if there is none."""
        result = self.run(sandbox, "curl", "-so/dev/null", "-w%{http_code}", "--path-as-is", *words, **options)
        assert result.returncode < 125, result.stderr
        return int(result.stdout)

    def denials(self):
        """The relay's, for the latest sandbox."""
        result = self.bulkhead("denials", "--last", "--json")
        assert result.returncode == 0, result.stderr
        return [denial for denial in map(json.loads, result.stdout.splitlines()) if denial["layer"] == "relay"]

    def refusals(self):
        return [(denial["reason"], denial["path"]) for denial in self.denials()]

    def processes(self, name):
        """This user's, by their name."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "comm").read_text() == name + "\n" and (
                        bytes(self.home) in (process / "environ").read_bytes()):
                    found.append(int(process.name))
            except OSError:
                pass
        return found


@pytest.fixture
def user(internet):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.chown(directory, IDENTITY.get("user", -1), IDENTITY.get("group", -1))
        yield User(internet, Path(directory))


class Developer(User):
    """Has a checkout, and made-up secrets in the places where people keep them. Each has the word SECRET."""

    def __init__(self, internet, home):
        super().__init__(internet, home)
        self.environment |= {"PATH": f"{home}/.local/bin:/usr/bin:/bin", "DEPLOY_TOKEN": "SECRET-in-environment"}
        self.sh(r"""
            mkdir -p ../.ssh ../.local/bin; echo SECRET-in-home | tee ../.ssh/id ../notes > /dev/null
            printf '[user]\nname=Name\nemail=name@example.test\n' > ../.gitconfig
            git init -q; printf '.env\n.venv\nnode_modules\n' > .gitignore; echo 1 > file
            git add .; git commit -qm first
            echo SECRET-in-dotenv > .env""")

    def sh(self, script, **options):
        """Unconfined."""
        return self.output(None, "sh", "-ec", script, **options)

    def put(self, name, text):
        """A file in the home."""
        self.output(None, "install", "-Dm644", "/dev/null", self.home / name)
        (self.home / name).write_bytes(text.encode())

    def code(self, script, *flags, **options):
        return self.bulkhead("code", *flags, "sh", "-ec", script, **options)

    def works(self, script, *flags, **options):
        result = self.code(script, *flags, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture
def developer(internet):
    # Not in /tmp, which a profile hides whole.
    with tempfile.TemporaryDirectory(dir="/home" if IDENTITY else Path.home(), ignore_cleanup_errors=True) as directory:
        os.chown(directory, IDENTITY.get("user", -1), IDENTITY.get("group", -1))
        yield Developer(internet, Path(directory))
