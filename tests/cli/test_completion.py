"""The completions, laid out as the packages install them."""

import os
import pty
import select
import shutil
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[2] / "deploy/completion"
PLACES = {"bash": "bash-completion/completions/bulkhead", "zsh": "zsh/vendor-completions/_bulkhead",
          "fish": "fish/vendor_completions.d/bulkhead.fish"}


@pytest.fixture
def environment(binary, top, sh):
    for shell, place in PLACES.items():
        sh(f"mkdir -p $(dirname {place})")
        shutil.copy(SOURCES / f"bulkhead.{shell}", top / place)
    sh("mkdir -p .config/bulkhead/profiles; touch .config/bulkhead/profiles/cline.yaml")
    return {"PATH": f"{Path(binary).parent}:/usr/bin:/bin", "HOME": str(top), "TERM": "dumb"}


@pytest.mark.parametrize("line, expected", {
    "co": "code", "code ": "claude codex gemini opencode cline", "code --allow-host a.test cl": "claude cline",
    "code --ssh-agent gem": "gemini", "code --ssh": "--ssh-agent", "why --profile ge": "gemini generic",
    "code claude --": "", "code --rw ": "", "code --env HOM": "HOME", "cache ": "list remove",
    "cache remove --g": "--gone", "code sha256su": "sha256sum"}.items())
def test_bash(execute, environment, line, expected):
    script = f""". {PLACES["bash"]}; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                 _bulkhead bulkhead; echo "${{COMPREPLY[*]}}" """
    result = execute("bash", "-c", script, "bash", "bulkhead", *line.split(" "), env=environment)
    assert (list(dict.fromkeys(result.stdout.split())), result.stderr) == (expected.split(), "")


def test_fish(execute, environment):
    result = execute("fish", "--no-config", "-c", f"source {PLACES['fish']}; complete -C 'bulkhead code gem'",
                     env=environment)
    assert result.stdout == "gemini\n"


def test_zsh(execute, environment, top):
    terminal, its_side = pty.openpty()
    os.write(terminal, f"fpath+={top}/zsh/vendor-completions; autoload compinit; compinit -uD\n"
                       "bulkhead code gem\t\x01echo done-$((1)) \nexit\n".encode())
    execute("setsid", "-cw", "zsh", "-f", env=environment, capture_output=False, stdin=its_side, stdout=its_side,
            timeout=60)
    seen = b""
    while select.select([terminal], [], [], 0)[0]:
        seen += os.read(terminal, 4096)
    os.close(terminal)
    os.close(its_side)
    assert b"done-1 bulkhead code gemini" in seen
