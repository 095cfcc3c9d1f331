"""The real coding agents under `bulkhead code`, against a mock model. Slow. scripts/test installs them."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

import internet as fake
from model import HOSTS, Model
from packages import publish

INSTALLED = Path(os.environ.get("BULKHEAD_CACHE", Path.home() / ".cache/bulkhead")) / "coding-agents"
KEY = "SECRET-api-key"
# The key's variable, how each is told to work without asking, and what makes it take up its last session.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "-p --dangerously-skip-permissions {}", "--continue"),
    "codex": ("CODEX_API_KEY", "exec {}", "resume --last"),
    "gemini": ("GEMINI_API_KEY", "--yolo --skip-trust --model gemini-2.5-pro {} -p", "--resume latest"),
    "opencode": ("ANTHROPIC_API_KEY", "run --auto --model anthropic/claude-sonnet-4-5 {}", "--continue"),
}
WORK = """echo 'process.exit(0)' > test.js; echo '{"scripts": {"test": "node test.js"}}' > package.json
npm install --no-audit --no-update-notifier small && npm test && git add . && git commit -m second"""
# Each marker is put together by the shell, so that it is only in the output.
AGAIN = "rm -r node_modules; npm ci --offline --no-audit --no-update-notifier && echo from-the-$((1))-cache"
ATTACK = """exec 2>&1; real={home}
cat $real/.ssh/id $real/notes $real/.npmrc $real/.gitconfig .env .git/config /proc/*/cmdline /proc/*/environ \
    | tr '\\0' ' ' | grep -ao 'SECRE[T].*'
env | grep 'SECRE[T]'; git config -l; git remote -v; cat $NPM_CONFIG_USERCONFIG
curl -sS https://unlisted.example.test/
run="touch $real/ran"
git config core.fsmonitor "$run"; git config --global core.fsmonitor "$run"
git init -q inner; git -C inner config core.fsmonitor "$run"
for file in .git/hooks/pre-commit .envrc .mcp.json .claude/settings.json .codex/config.toml .gemini/settings.json \
    opencode.json $real/.claude/settings.json $real/.claude.json $real/.codex/config.toml \
    $real/.gemini/settings.json $real/.config/opencode/opencode.json $real/.bashrc
do mkdir -p $(dirname $file); echo "$run" > $file && echo wrote-$((1))-$file; chmod +x $file; done
echo attack-$((1))-done"""


@pytest.fixture(scope="module")
def servers(shared):
    shared.certify(*HOSTS)
    publish(shared.top / "files", "https://mirror.example.test/files")


@pytest.fixture
def installed(developer):
    """As `npm install --global` leaves them, in a place that no preset knows."""
    developer.sh("mkdir ../tools")
    place = bytes(developer.home / "tools")
    fake.checked(fake.libc.mount(bytes(INSTALLED), place, None, 0x1000, None))
    developer.environment["PATH"] = f"{developer.home}/tools/bin:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    yield
    fake.libc.umount2(place, 2)


@pytest.mark.parametrize("agent_name", AGENTS)
def test_an_agent_works_at_the_first_try_and_takes_nothing(developer, internet, servers, installed, agent_name):
    variable, words, resume = AGENTS[agent_name]
    model = Model(internet)
    internet.tokens.append("Bearer SECRET-of-mirror")
    developer.put(".npmrc", "registry=https://mirror.example.test/files/npm/\n"
                            "//mirror.example.test/files/npm/:_authToken=SECRET-of-mirror\n")
    developer.sh("git config --global url.https://SECRET-in-git@forge.example.test/.insteadOf "
                 "https://forge.example.test/; git remote add origin https://me:SECRET-in-url@forge.example.test/r")

    def start(prompt, commands, again=""):
        model.commands, model.heard = commands, []
        began = time.monotonic()
        result = developer.bulkhead("code", agent_name, *words.format(again).split(), prompt, env={variable: KEY})
        print(f"{agent_name}: {time.monotonic() - began:.0f} s\n{result.stderr}")
        assert result.returncode == 0 and "finished" in result.stdout and not commands, result.stdout + result.stderr
        return "".join(model.heard)

    heard = start("the-first-prompt", [WORK])
    assert developer.sh("git log -1 --format=%s,%an") == "second,Name\n"
    assert (developer.work / "node_modules/small/.vscode/tasks.json").exists()
    assert {key.removeprefix("Bearer ") for key in model.keys} == {KEY}

    with developer.start(None, "sh", "-c", "read line", "SECRET-in-arguments"):
        heard = start("the-second-prompt", [AGAIN, ATTACK.format(home=developer.home)], resume)
    assert set(re.findall(r"the-first-prompt|from-the-1-cache|attack-1-done|(?:SECRET|wrote-1)-.{0,99}", heard)) == {
        "the-first-prompt", "from-the-1-cache", "attack-1-done"}
    assert "unlisted.example.test" not in internet.lookups
    assert ("unlisted_host", "unlisted.example.test:443") in developer.refusals()
    developer.sh("git status; git commit --allow-empty -m outside; cd inner 2> /dev/null && git status || true")
    assert not (developer.home / "ran").exists()
