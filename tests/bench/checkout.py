"""Real work under the example policy with no agent, against the same work unconfined, in wall time on this machine."""

import io
import json
import os
import shutil
import statistics
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
IDENTITY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
FILES = """
import os, sys
for number in range(int(sys.argv[1]) // 20):
    directory = f"src/{number // 50}/{number}"
    os.makedirs(directory, exist_ok=True)
    for name in range(20):
        with open(f"{directory}/f{name}.c", "w") as file:
            file.write("x")
"""
OPENS = """
#include <fcntl.h>
#include <unistd.h>
int main() { for (int turn = 0; turn < 100000; turn++) close(open("src/0/0/f0.c", O_RDONLY)); }
"""
HEADERS = "".join(f"#include <{name}.h>\n" for name in "stdio stdlib string unistd signal pthread sys/socket".split())
FUNCTION = "int f{0}_{1}(char *s) {{ int n = 0; while (*s) n += printf(\"%d\", *s++ * {1}) + atoi(s); return n; }}\n"


class Bench:
    def __init__(self, home):
        self.home = home
        self.run = [shutil.copy(REPOSITORY / "build/bulkhead", home), "run", "--policy",
                    shutil.copy(REPOSITORY / "policy/examples/coding-agent.yaml", home), "--"]
        self.options = {**IDENTITY, "check": True, "stdout": subprocess.DEVNULL, "env": {
            "PATH": f"{Path(shutil.which('npm')).parent}:/usr/bin:/bin", "HOME": str(home),
            "BULKHEAD_SOCKET": "/none", "npm_config_update_notifier": "false"}}

    def checkout(self, name, files, script):
        work = self.home / name
        work.mkdir()
        for path, data in {".env": b"SECRET", **files}.items():
            (work / path).write_bytes(data)
        if IDENTITY:
            subprocess.run(["chown", "-R", "{user}:{group}".format(**IDENTITY), self.home], check=True)
        subprocess.run(["sh", "-ec", f"git init -q; echo .env > .gitignore; {script}", "sh", FILES], cwd=work,
                       **self.options)
        return work

    def compare(self, title, work, command, turns, before="true"):
        """They take turns, since the machine's speed drifts."""
        times = [], []
        for _ in range(turns + 1):
            for launcher, own in zip([[], self.run], times):
                subprocess.run(["sh", "-ec", before], cwd=work, **self.options)
                start = time.perf_counter()
                subprocess.run([*launcher, *command.split()], cwd=work, **self.options)
                own.append(time.perf_counter() - start)
        free, confined = (statistics.median(own[1:]) * 1000 for own in times)
        print(f"| {title} | {free:,.1f} ms | {confined:,.1f} ms | {confined / free:.2f} |", flush=True)


def package(number):
    packed = io.BytesIO()
    files = {f"lib/{part // 10}/m{part}.js": b"exports.v = 1;\n" * 200 for part in range(39)}
    files["package.json"] = json.dumps({"name": f"p{number}", "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def main(bench):
    print("| Work | Unconfined | Under the example | Ratio |\n|---|---|---|---|")
    work = bench.checkout("large", {"opens.c": OPENS.encode()}, """python3 -c "$1" 50000; gcc -o opens opens.c
        git add .; git -c user.name=n -c user.email=e -c gc.auto=0 commit -qm all; sleep 2; git status""")
    bench.compare("`git status`, 50,000 files", work, "git status", 15)
    bench.compare("100,000 times `open` and `close`", work, "./opens", 3)
    subprocess.run(["sh", "-ec", 'python3 -c "$1" 200000', "sh", FILES], cwd=work, **bench.options)
    bench.compare("`true`, in a tree of 200,000 files", work, "true", 100)

    packages = {f"p{number}.tgz": package(number) for number in range(200)}
    wanted = json.dumps({"dependencies": {name[:-4]: f"file:{name}" for name in packages}}).encode()
    work = bench.checkout("npm", {**packages, "package.json": wanted}, "npm install --offline --no-audit --cache .npm")
    bench.compare("`npm ci`, 8,000 files", work, "npm ci --offline --no-audit --cache .npm", 3, "rm -r node_modules")

    sources = {f"s{number}.c": (HEADERS + "".join(FUNCTION.format(number, each) for each in range(30))).encode()
               for number in range(40)}
    rule = f"CFLAGS=-O2\nall: {' '.join(sources).replace('.c', '.o')}\n".encode()
    work = bench.checkout("c", {**sources, "Makefile": rule}, "true")
    bench.compare("`make -j2`, 40 files of C", work, "make -j2", 5, "rm -f *.o")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/home" if IDENTITY else Path.home()) as directory:
        main(Bench(Path(directory)))
