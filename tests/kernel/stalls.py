"""Storage whose server can be stopped and continued."""

import contextlib
import os
import signal
import subprocess

import filesystems
from harness import WORK, eventually, sh

LOSS = "priority 1 ipproto tcp dport 2049 blackhole"


@contextlib.contextmanager
def fuse(point):
    """Gives a function that makes a context in which the mount hangs."""
    source = WORK / f"source-{point.name}"
    sh(f"modprobe fuse; mkdir -p {source} {point}")
    server = subprocess.Popen(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", source, point])
    eventually(lambda: os.path.ismount(point))

    @contextlib.contextmanager
    def hung():
        server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            server.send_signal(signal.SIGCONT)

    yield hung
    sh(f"umount -l {point}")
    server.kill()
    server.wait()


@contextlib.contextmanager
def nfs(point):
    sh(f"mkdir -p {point}; mount -o noac,hard,timeo=20 {filesystems.export(point.name)} {point}")
    os.chmod(filesystems.EXPORT / point.name, 0o777)
    sh("ip rule add priority 2 lookup local || true; ip rule delete priority 0 || true")  # so that LOSS comes first

    @contextlib.contextmanager
    def hung():
        sh(f"ip rule add {LOSS}")
        try:
            yield
        finally:
            sh(f"ip rule delete {LOSS}")

    yield hung
    sh(f"umount -l {point}")


SERVERS = {"fuse": fuse, "nfs": nfs}
