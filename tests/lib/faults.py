"""Kills a command, or fails one of its writes, at each step in turn. strace injects the faults."""

import collections
import re

# The system calls that change a file or put it on disk. strace skips a name with `?` that the architecture lacks.
WRITES = ("?open,openat,write,writev,pwrite64,copy_file_range,sendfile,ftruncate,fallocate,fsync,fdatasync,syncfs,"
          "?rename,?renameat,renameat2,?link,linkat,?symlink,symlinkat,?mkdir,mkdirat,mknodat,?unlink,unlinkat,?rmdir,"
          "?chmod,fchmod,fchmodat,?chown,fchown,fchownat,utimensat,setxattr,lsetxattr,fsetxattr")
FAULTS = {"kill": "signal=KILL", "full disk": "error=ENOSPC"}


def tracing(log):
    """The words to put before a command, so that `steps` can read what it wrote."""
    return ["strace", "--follow-forks", "--quiet=all", "--output", log, f"--trace={WRITES}"]


def steps(log):
    """Each write in the log, as (system call, number). strace numbers each thread's calls by themselves."""
    counts, found = collections.Counter(), {}
    for thread, call, arguments in re.findall(r"^(\d+) +(\w+)\((.*)", log.read_text(errors="replace"), re.M):
        counts[thread, call] += 1
        if not call.startswith("open") or re.search("O_CREAT|O_TRUNC|O_TMPFILE", arguments):
            found[call, counts[thread, call]] = True
    assert found, "the command wrote nothing"
    return list(found)


def injecting(step, fault):
    """The words to put before a command, so that it meets one of FAULTS at that step."""
    call, number = step
    return ["strace", "--follow-forks", "--quiet=all", "--output", "/dev/null", f"--trace={call}",
            f"--inject={call}:{FAULTS[fault]}:when={number}"]
