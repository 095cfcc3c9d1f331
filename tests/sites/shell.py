"""Commands as an administrator types them."""

import json
import subprocess
import time
from pathlib import Path


def attempt(script, **options):
    return subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)


def sh(script, **options):
    result = attempt(script, **options)
    assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout


def lines_of(script):
    return [json.loads(line) for line in sh(script).splitlines()]


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def eventually(condition, seconds=180):
    """The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(1)
    return result
