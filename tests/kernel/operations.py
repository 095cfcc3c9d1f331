"""One real call for each row of docs/operations.md. No two need the same name, so any order works."""

import array
import ctypes
import fcntl
import mmap
import os
import shutil
import socket
import struct

from harness import SYS_MMAP, SYS_MPROTECT, SYS_RENAMEAT2, USER, checked, libc, syscall, write

AT_FDCWD = -100
FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_NODUMP_FL = 0x80086601, 0x40086602, 0x40
# Owner, one named user, group, mask and others.
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 2000, 4, 4, -1, 16, 4, -1, 32, 4, -1)


def populate(directory):
    os.makedirs(directory / "empty")
    for name in ("file", "long", "unlinked", "renamed", "left", "right"):
        write(directory / name, name)
    os.symlink("file", directory / "symlink")
    shutil.copy("/bin/true", directory / "program")
    try:
        for name in ("user.kept", "user.removed"):
            os.setxattr(directory / "file", name, b"value")
    except OSError:  # the control finds which filesystems have none
        pass


def snapshot(directory):
    def describe(path):
        status = os.lstat(path)
        return status.st_mode, status.st_gid, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {name: describe(directory / name) for name in [".", *os.listdir(directory)]}


def opening(name, flags):
    return lambda directory: os.close(os.open(directory / name, flags, 0o644))


def execute(directory):
    os.waitpid(os.posix_spawn(directory / "program", ["true"], {}), 0)


def map_executable(directory):
    with open(directory / "program") as file:
        mmap.mmap(file.fileno(), 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()


def make_executable(directory):
    with open(directory / "program") as file:
        address = syscall(SYS_MMAP, 0, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), 0)
    syscall(SYS_MPROTECT, address, 1, mmap.PROT_READ | mmap.PROT_EXEC)


def bind_socket(directory):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(directory / "socket"))


def watch(directory):
    checked(libc.inotify_add_watch(libc.inotify_init(), bytes(directory), 0x100))


def file_flags(directory, change):
    with open(directory / "file") as file:
        flags = array.array("l", [0])
        fcntl.ioctl(file, FS_IOC_GETFLAGS, flags)
        if change:
            fcntl.ioctl(file, FS_IOC_SETFLAGS, array.array("l", [flags[0] | FS_NODUMP_FL]))


def through_io_uring(opcode, path, flags=0, length=0, second=0, personality=False, fd=AT_FDCWD):
    """Submits one request to a worker thread."""
    parameters = ctypes.create_string_buffer(120)
    ring = syscall(425, 1, parameters)
    submit_tail, submit_array, completions = (struct.unpack_from("I", parameters, at)[0] for at in (44, 64, 100))
    rings, requests = mmap.mmap(ring, 4096), mmap.mmap(ring, 64, offset=0x10000000)
    name = ctypes.create_string_buffer(bytes(path))
    identity = syscall(427, ring, 9, 0, 0) if personality else 0
    asynchronous = 16
    struct.pack_into("BBHiQQIIQHH", requests, 0, opcode, asynchronous, 0, fd, second, ctypes.addressof(name),
                     length, flags, 0, 0, identity)
    struct.pack_into("I", rings, submit_array, 0)
    struct.pack_into("I", rings, submit_tail, 1)
    syscall(426, ring, 1, 1, 1, 0, 0)
    result = struct.unpack_from("i", rings, completions + 8)[0]
    os.close(ring)
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    if opcode == 18:
        os.close(result)


OPERATIONS = {
    "stat": lambda d: os.stat(d / "file"),
    "statfs": lambda d: os.statvfs(d / "file"),
    "readlink": lambda d: os.readlink(d / "symlink"),
    "listxattr": lambda d: os.listxattr(d / "file"),
    "access": lambda d: checked(libc.access(bytes(d / "file"), os.F_OK)),
    "chdir": os.chdir,
    "open O_PATH": opening("file", os.O_PATH),
    "open O_RDONLY": opening("file", os.O_RDONLY),
    "list a directory": os.listdir,
    "getxattr user.*": lambda d: os.getxattr(d / "file", "user.kept"),
    "inotify": watch,
    "ioctl that reads": lambda d: file_flags(d, False),
    "io_uring open": lambda d: through_io_uring(18, d / "file"),
    "execve": execute,
    "mmap PROT_EXEC": map_executable,
    "mprotect PROT_EXEC": make_executable,
    "open O_WRONLY": opening("file", os.O_WRONLY | os.O_APPEND),
    "open O_RDONLY+O_TRUNC": opening("long", os.O_RDONLY | os.O_TRUNC),
    "open O_CREAT": opening("created", os.O_CREAT | os.O_WRONLY),
    "open O_TMPFILE": opening(".", os.O_TMPFILE | os.O_WRONLY),
    "truncate": lambda d: os.truncate(d / "long", 1),
    "mkdir": lambda d: os.mkdir(d / "made"),
    "mkfifo": lambda d: os.mkfifo(d / "fifo"),
    "bind a socket": bind_socket,
    "symlink": lambda d: os.symlink("file", d / "new-symlink"),
    "link": lambda d: os.link(d / "file", d / "new-link"),
    "unlink": lambda d: os.unlink(d / "unlinked"),
    "rmdir": lambda d: os.rmdir(d / "empty"),
    "rename": lambda d: os.rename(d / "renamed", d / "new-name"),
    "RENAME_EXCHANGE": lambda d: syscall(SYS_RENAMEAT2, AT_FDCWD, bytes(d / "left"), AT_FDCWD, bytes(d / "right"), 2),
    "chmod": lambda d: os.chmod(d / "file", 0o640),
    "chown": lambda d: os.chown(d / "file", USER, USER),
    "utimes": lambda d: os.utime(d / "file", (1, 1)),
    "touch": lambda d: os.utime(d / "file"),
    "setxattr": lambda d: os.setxattr(d / "file", "user.added", b"value"),
    "removexattr": lambda d: os.removexattr(d / "file", "user.removed"),
    "set an ACL": lambda d: os.setxattr(d / "file", "system.posix_acl_access", ACL),
    "ioctl that changes": lambda d: file_flags(d, True),
    "io_uring mkdir": lambda d: through_io_uring(37, d / "ring-made", length=0o755),
}
