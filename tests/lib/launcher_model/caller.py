"""Makes calls in one tree. As a program it is the workload, and takes them from the socket that is its output."""

import ctypes
import marshal
import mmap
import os
import sys

AT_FDCWD, RENAME_EXCHANGE = -100, 2
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_long
libc.mmap.argtypes = [ctypes.c_long] * 6
libc.munmap.argtypes = [ctypes.c_long] * 2


def c(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")
    return result


def opening(flags, use):
    def call(self, at, path, argument):
        fd = os.open(path, flags, 0o755, dir_fd=at)
        try:
            return use(fd, argument)
        finally:
            os.close(fd)

    return call


def read_some(fd, _):
    return os.read(fd, 64)


def map_executable(fd, _):
    libc.munmap(c(libc.mmap(0, 1, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE, fd, 0)), 1)


class Caller:
    """A place is a directory that it holds, or None for the top, and a path from there."""

    def __init__(self, top):
        self.top, self.held = top, {None: AT_FDCWD, "cwd": AT_FDCWD}

    def make(self, name, place, other, argument):
        """Returns the errno or 0, and what the call has found."""
        try:
            return 0, getattr(self, name)(*self.spell(*place), *self.spell(*other) if other else [argument])
        except OSError as error:
            return error.errno, None

    def spell(self, start, path):
        return self.held[start], self.top + path if start is None else path

    read = opening(os.O_RDONLY, read_some)
    read_no_follow = opening(os.O_RDONLY | os.O_NOFOLLOW, read_some)
    list = opening(os.O_RDONLY | os.O_DIRECTORY, lambda fd, _: sorted(os.listdir(fd)))
    write = opening(os.O_WRONLY, os.write)
    update = opening(os.O_RDWR, os.write)
    empty = opening(os.O_RDONLY | os.O_TRUNC, read_some)
    create = opening(os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.write)
    create_new = opening(os.O_RDWR | os.O_CREAT | os.O_EXCL, os.write)
    fchmod = opening(os.O_RDONLY, os.fchmod)
    mmap = opening(os.O_RDONLY, map_executable)

    def execute(self, at, path, _):
        """No file is a program, so ENOEXEC says that all else was in order."""
        words = (ctypes.c_char_p * 2)(b"program")
        c(libc.execveat(at, path.encode(), words, None, 0))

    def access(self, at, path, mode):
        c(libc.faccessat(at, path.encode(), mode, 0))

    def lstat(self, at, path, _):
        return os.lstat(path, dir_fd=at).st_mode

    def chmod(self, at, path, mode):
        os.chmod(path, mode, dir_fd=at)

    def utimes(self, at, path, time):
        os.utime(path, (time, time), dir_fd=at)
        return os.stat(path, dir_fd=at).st_mtime

    def truncate(self, at, path, length):
        os.truncate(path if at == AT_FDCWD else f"/proc/self/fd/{at}/{path}", length)

    def mkdir(self, at, path, mode):
        os.mkdir(path, mode, dir_fd=at)

    def symlink(self, at, path, target):
        os.symlink(self.top + target if target.startswith("/") else target, path, dir_fd=at)

    def rmdir(self, at, path, _):
        os.rmdir(path, dir_fd=at)

    def unlink(self, at, path, _):
        os.unlink(path, dir_fd=at)

    def link(self, at, path, new_at, new_path):
        c(libc.linkat(at, path.encode(), new_at, new_path.encode(), 0))

    def rename(self, at, path, new_at, new_path):
        os.rename(path, new_path, src_dir_fd=at, dst_dir_fd=new_at)

    def exchange(self, at, path, new_at, new_path):
        c(libc.renameat2(at, path.encode(), new_at, new_path.encode(), RENAME_EXCHANGE))

    def hold(self, at, path, slot):
        fd = os.open(path, os.O_PATH | os.O_DIRECTORY, dir_fd=at)
        if slot == "cwd":
            try:
                os.fchdir(fd)
            finally:
                os.close(fd)
        else:
            self.release(slot)
            self.held[slot] = fd

    def release(self, slot):
        if self.held.get(slot, AT_FDCWD) != AT_FDCWD:
            os.close(self.held.pop(slot))


if __name__ == "__main__":
    caller = Caller(sys.argv[1])
    os.write(1, b"!")
    while request := os.read(1, 4096):
        os.write(1, marshal.dumps(caller.make(*marshal.loads(request))))
