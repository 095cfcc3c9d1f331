"""Inside a read_write tree, a workload behaves as it does unconfined."""

import re
import subprocess

import pytest

import filesystems
from harness import become, read, sh

# Those of stress-ng's filesystem class that write only in their directory and need no privilege.
# One round of inode-flags or fpunch takes minutes in emulation; chattr and fallocate make the same calls.
STRESSORS = """access chattr chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify fallocate fcntl
    fiemap file-ioctl filename flock fsize fstat hdd inotify iomix lease link lockf lockofd locka
    mknod open rename symlink sync-file touch utime xattr""".split()
OPTIONS = """--chdir-dirs 64 --copy-file-bytes 128M --dentries 64 --dir-dirs 64 --dirdeep-inodes 64 --fallocate-bytes 1M
    --fiemap-bytes 2M --hdd-bytes 1M --iomix-bytes 1M --sync-file-bytes 1M --open-max 32""".split()


def stress_together(stressors, directory, cgroup):
    arguments = [word for name in stressors for word in (f"--{name}", "1", f"--{name}-ops", "1")]
    return subprocess.run(["stress-ng", "--verify", "-v", "--metrics-brief", "--temp-path", directory, "-t", "120",
                           "--fstat-dir", directory, *OPTIONS, *arguments], preexec_fn=lambda: become(cgroup),
                          cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def stress(directory, cgroup):
    """Maps each stressor to how it ended and whether it did any work."""
    # dirdeep counts its work by the filesystem's free inodes, and does none if another process frees one first.
    results = [stress_together(group, directory, cgroup)
               for group in (["dirdeep"], [name for name in STRESSORS if name != "dirdeep"])]
    output = "".join(result.stdout for result in results)
    counts = dict(re.findall(r"metrc: \[\d+\] ([a-z-]+) +(\d+) ", output))
    complaints = sorted(re.sub(r"\d+", "", line) for line in re.findall(".*(?:fail|error):.*", output))
    status = next((result.returncode for result in results if result.returncode), 0)
    return status, {name: int(count) > 0 for name, count in counts.items()}, complaints


@pytest.mark.slow
def test_stress_ng_verifies_alike(agent, p, mounts):
    directory, theirs = (filesystems.mounted("ext4") / name for name in ("rw", "foreign/mounted"))
    mounts("-t tmpfs theirs", theirs)
    sh("ln -sf /proc/self/mounts /etc/mtab")  # stress-ng reads it, and the arm64 guest has none
    agent.settle()
    points = {line.split()[1] for line in read("/proc/mounts").splitlines()}
    unconfined = stress(directory, None)
    assert unconfined[0] == 0 and sum(unconfined[1].values()) > 30, unconfined
    assert stress(directory, p) == unconfined
    # The link stressor tries each mount point as a source, and an earlier test's automount may still be among them.
    assert {str(theirs)} <= {path for reason, _, path in agent.summary() if reason == "cross_project"} <= points
