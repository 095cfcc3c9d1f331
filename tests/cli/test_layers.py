"""The build lets a folder include only the folders that it may use."""

import json
import shlex
import subprocess

import pytest

from conftest import BUILD


@pytest.mark.parametrize("source, allowed, refused", [
    ("base/path.cpp", "base/text.h", "policy/decision/entry.h"),
    ("policy/decision/decide.cpp", "base/text.h", "site/resolve.h"),
    ("agent/workloads/jobs.cpp", "agent/maps/maps.h", "agent/kernel/maps.h"),
    ("gateway/access.cpp", "api/client.h", "sandbox/plan/plan.h"),
    ("agent/agent.cpp", "agent/kernel/maps.h", "cli/output.h")])
def test_a_wrong_include_fails(source, allowed, refused):
    [entry] = [each for each in json.loads((BUILD / "compile_commands.json").read_text())
               if each["file"].endswith(f"/{source}")]
    words = shlex.split(entry["command"])
    command = [words[0], *(word for word in words if word.startswith(("-I", "-std"))), "-E", "-xc++", "-"]

    def finds(header):
        probe = f'#if !__has_include("{header}")\n#error\n#endif\n'
        result = subprocess.run(command, input=probe.encode(), cwd=entry["directory"], capture_output=True)
        return result.returncode == 0

    assert finds(allowed) and not finds(refused)
