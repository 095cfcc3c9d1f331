import contextlib
import importlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("checkout", "fleet_fixtures")
from checkout import Checkout  # noqa: E402
from fleet_fixtures import fleet, roles, server  # noqa: E402, F401
from gateway_client import Gateway  # noqa: E402

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
# Root's tests run the product as an ordinary user, since that is who meets it without the agent.
IDENTITY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="session")
def binary():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        for name in "bulkheadd", "bulkhead-relay":
            shutil.copy(BUILD / name, directory)
        yield shutil.copy(BUILD / "bulkhead", directory)


@contextlib.contextmanager
def own_directory(parent=None):
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        if IDENTITY:
            os.chown(directory, IDENTITY["user"], IDENTITY["group"])
        yield Path(directory).resolve()


@pytest.fixture
def top():
    """The user's own directory."""
    with own_directory() as directory:
        yield directory


@pytest.fixture
def execute(top):
    def call(*words, **options):
        environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "BULKHEAD_SOCKET": f"{top}/no-agent.sock"}
        options = {"cwd": top, "env": environment, "capture_output": True, "text": True, **IDENTITY, **options}
        return subprocess.run(list(map(str, words)), **options)

    return call


@pytest.fixture
def bulkhead(binary, execute):
    return lambda *words, **options: execute(binary, *words, **options)


@pytest.fixture
def sh(execute):
    """Runs a script unconfined, which must succeed."""
    def call(script):
        result = execute("sh", "-ec", script)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return call


@pytest.fixture
def checkout(binary):
    with own_directory("/home" if IDENTITY else Path.home()) as top:  # `developer` hides /tmp
        yield Checkout(binary, top, top / "no-agent.sock", **IDENTITY)


@pytest.fixture
def volume(top, sh):
    """Projects P and Q on one volume, whose sessions are P's p1 and Q's q1."""
    sh(f"""mkdir -p data/sessions/p1/sub data/sessions/q1 data/sessions/new data/shared data/unlisted config/projects
        cd data; echo ours > sessions/p1/file; echo deep > sessions/p1/sub/file; echo SECRET > sessions/q1/file
        echo common > shared/file; echo SECRET > unlisted/file; echo SECRET > sessions/new/file
        echo 'partitioned: [{top}/data/sessions]' > ../config/agent.yaml
        echo '{{name: P, roots: [{top}/data/sessions/p1], object_prefixes: ["s3://bucket/p1"],
               members: {{users: ['$(id -u)']}},
               filesystem_policy: {{read_only: [{top}/data/shared]}}}}' > ../config/projects/P.yaml
        echo '{{name: Q, roots: [{top}/data/sessions/q1], object_prefixes: ["s3://bucket/p10/"]}}' \
            > ../config/projects/Q.yaml""")
    return top / "data"


@pytest.fixture
def start_gateway(binary, top, volume):
    started = []

    def start(*flags):
        started.append(Gateway([binary, "gateway", "--root", volume, "--config", top / "config", *flags],
                               top / "refusals",
                               env={"BULKHEAD_SOCKET": f"{top}/no-agent.sock"}, **IDENTITY))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def gateway(start_gateway):
    return start_gateway("--listen", "127.0.0.1:0")


@pytest.fixture
def sdk(binary, top, volume, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "sdk/python")
    for name, value in {"PROGRAM": binary, "CONFIG": top / "config", "PROJECT": "P",
                        "SOCKET": top / "no-agent.sock"}.items():
        monkeypatch.setenv(f"BULKHEAD_{name}", str(value))
    return importlib.import_module("bulkhead")
