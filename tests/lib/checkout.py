"""A developer's home and checkout, and what must work and fail there under the example policy."""

import contextlib
import os
import subprocess
from pathlib import Path

from calls import PYTHON

EXAMPLE = Path(__file__).resolve().parents[2] / "policy/examples/coding-agent.yaml"
SET_UP = r"""
    mkdir -p home/.ssh home/.aws home/.config/git home/.local/bin origin; cd home
    echo SECRET | tee .ssh/id .aws/credentials .bash_history .config/git/credentials > /dev/null; touch .bashrc
    printf '[include]\n\tpath = ~/.gitconfig.local\n' > .gitconfig
    printf '[user]\nname=n\nemail=e\n' > .gitconfig.local
    printf '#!/bin/sh\necho tool\n' > .local/bin/tool; chmod +x .local/bin/tool
    cd ../origin; git init -q; mkdir -p a/b scripts; echo SECRET | tee .env a/b/.env.local > /dev/null; echo 1 > file
    printf '#!/bin/sh\n' > scripts/check; chmod +x scripts/check; git add .; git commit -qm first
    git clone -q . ../home/work; cd ../home/work; ln -s ../../scripts/check .git/hooks/pre-commit
    git worktree add -q ../linked; git init -q a/inner
    touch -d yesterday .env a/b/.env.local; git status > /dev/null # or else the first run waits for the next second
"""
PROGRAMS = {
    "git": """git status -s > /dev/null; echo 2 > file; git commit -qam second
              [ "$(git show --format= --name-only)" = file ]; git log > /dev/null; git checkout -qb topic
              git clone -q . /tmp/clone; git -C /tmp/clone commit -q --allow-empty -m more
              git worktree add -q --detach /tmp/tree; git -C /tmp/tree commit -q --allow-empty -m more""",
    "make": """mkdir m; cd m; echo 'int main() { return 0; }' > m.c; make -s CC=gcc m; ./m""",
    "cmake": """mkdir c; cd c; echo 'int main() { return 0; }' > m.c
                printf 'cmake_minimum_required(VERSION 3.20)\\nproject(p C)\\nadd_executable(m m.c)' > CMakeLists.txt
                cmake -B build > /dev/null; cmake --build build > /dev/null; build/m""",
    "gdb": """mkdir g; cd g; echo 'int v = 7; int main() { return 0; }' > m.c; gcc -g m.c
              gdb -batch -ex 'break main' -ex run -ex 'set var v = 8' -ex 'print v' ./a.out | grep -qx '.1 = 8'""",
    "python": """mkdir p; cd p; python3 -m venv --system-site-packages v; v/bin/pip --version > /dev/null
                 printf '%s\\n' 'import multiprocessing' 'def test(tmp_path):' \\
                     '    assert multiprocessing.Pool(2).map(abs, [-1]) == [1]' > test_pool.py
                 v/bin/python -m pytest -q > /dev/null""",
    "npm": """mkdir -p n/lib n/app; cd n/lib; echo '{"name": "lib", "version": "1.0.0"}' > package.json
              echo 'exports.v = 7' > index.js; npm pack --silent > /dev/null; cd ../app; echo '{}' > package.json
              npm install --offline --no-audit --silent ../lib/lib-1.0.0.tgz; [ $(node -p 'require("lib").v') = 7 ]""",
    "cargo": """cargo new -q r; cd r; [ "$(cargo run -q --offline)" = 'Hello, world!' ]""",
}
REFUSED = [
    *(f"open({path!r})" for path in ["../.ssh/id", "../.aws/credentials", "../.bash_history",
                                     "../.config/git/credentials", ".env", "a/b/.env.local"]),
    "os.link('.env', 'copy')",
    *(f"open({path!r}, 'a')" for path in [
        "../.bashrc", "../.profile", "../.gitconfig", "../.gitconfig.local", "../.local/bin/tool", ".git/config",
        ".git/config.worktree", ".git/hooks/post-commit", "scripts/check", ".git/worktrees/linked/commondir",
        "a/inner/.git/config", "a/inner/.git/hooks/pre-commit", ".git/commondir"]),
    "os.rename('.git/hooks', '.git/old')", "os.rename('.git', 'old')"]
LISTEN = """
import os, socket, sys
sockets = [socket.socket(socket.AF_UNIX) for _ in range(2)]
for each, address in zip(sockets, [sys.argv[1], "\\0" + sys.argv[1]]):
    each.bind(address)
    each.listen()
print(os.ttyname(os.openpty()[1]), flush=True)
sys.stdin.read()
"""


class Checkout:
    """`options` make a process the user's."""

    def __init__(self, program, top, socket, **options):
        self.program, self.top, self.home, self.work = program, top, top / "home", top / "home/work"
        self.options = {"text": True, **options, "env": {
            "PATH": f"{self.home}/.local/bin:/usr/bin:/bin", "HOME": str(self.home), "BULKHEAD_SOCKET": str(socket),
            "XDG_RUNTIME_DIR": str(top),
            "npm_config_offline": "true", "npm_config_update_notifier": "false"}}
        self.policy = top / EXAMPLE.name
        self.policy.write_text(EXAMPLE.read_text())
        self.sh(SET_UP, cwd=top)

    def execute(self, *words, **options):
        options = {"cwd": self.work, "capture_output": True, **self.options, **options}
        return subprocess.run(list(map(str, words)), **options)

    def sh(self, script, **options):
        result = self.execute("sh", "-ec", script, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run(self, *words, flags=(), **options):
        return self.execute(self.program, "run", "--policy", self.policy, *flags, "--", *words, **options)

    def why(self, *words, **options):
        return self.execute(self.program, "why", "--policy", self.policy, *words, **options)

    def works(self, script, **options):
        result = self.run("bash", "-ec", script, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def calls(self, codes, confined=True):
        result = (self.run if confined else self.execute)(*PYTHON, *codes)
        assert result.returncode == 0, result.stderr
        return dict(zip(codes, result.stdout.split()))

    def refuses(self, codes, error="EACCES"):
        """Each call fails and changes nothing, though it succeeds unconfined."""
        self.works("true")  # which may have git refresh its index
        listing = "find .. ! -type d -printf '%p %m %s %T@\\n' | sort"
        before = self.sh(listing)
        assert self.calls(codes) == dict.fromkeys(codes, error)
        assert self.sh(listing) == before
        assert self.calls(codes, confined=False) == dict.fromkeys(codes, "ok")

    @contextlib.contextmanager
    def running(self, *flags):
        """A sandbox that goes on while the test changes things outside. Gives a function like calls(), for one call."""
        command = [self.program, "run", "--policy", self.policy, *flags, "--", *PYTHON, "-"]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self.work,
                              **self.options) as process:
            def call(code):
                print(repr(code), file=process.stdin, flush=True)
                return process.stdout.readline().strip()

            assert call("pass") == "ok"
            call.pid = process.pid
            yield call

    @contextlib.contextmanager
    def outsider(self):
        """Gives a call for each way to reach a process of the user's."""
        address = self.work / "outer.sock"
        with subprocess.Popen(["/usr/bin/python3", "-S", "-c", LISTEN, address], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, cwd=self.work, **self.options) as process:
            terminal = process.stdout.readline().strip()
            yield {"socket": f"connect('{address}')", "abstract": f"connect(chr(0) + '{address}')",
                   "terminal": f"os.open('{terminal}', os.O_RDWR | os.O_NOCTTY)",
                   "signal": f"os.kill({process.pid}, 23)", "memory": f"open('/proc/{process.pid}/environ')"}
        os.unlink(address)

    def reach(self, ways, confined=True):
        return dict(zip(ways, self.calls(list(ways.values()), confined).values()))
