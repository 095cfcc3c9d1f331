import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
# Root's tests run the product as an ordinary user, since that is who meets it without the agent.
IDENTITY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="session")
def binary():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield shutil.copy(BUILD / "bulkhead", directory)


@pytest.fixture
def top():
    """The user's own directory."""
    with tempfile.TemporaryDirectory() as directory:
        if IDENTITY:
            os.chown(directory, IDENTITY["user"], IDENTITY["group"])
        yield Path(directory).resolve()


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
