"""What a process has on a node beside files and sockets, and each way to use that."""

import contextlib
import ctypes
import os

from harness import USER, checked, libc, read, start_child

IPC_CREAT, IPC_NOWAIT = 0o1000, 0o4000
libc.shmat.restype = ctypes.c_long


@contextlib.contextmanager
def process_in(cgroup, user=USER):
    """Gives its pid."""
    (told, tell), (wait, release) = os.pipe(), os.pipe()
    finish = start_child(lambda: (os.write(tell, b"%d" % os.getpid()), os.read(wait, 1)), cgroup, user)
    try:
        yield int(os.read(told, 20))
    finally:
        os.write(release, b".")
        finish()
        for fd in told, tell, wait, release:
            os.close(fd)


def uses_of_process(pid):
    return [lambda: read(f"/proc/{pid}/cmdline"), lambda: read(f"/proc/{pid}/task/{pid}/status"),
            lambda: os.stat(f"/proc/{pid}"), lambda: os.listdir(f"/proc/{pid}")]


class Objects:
    """One IPC object of each kind, under names that follow from the key."""

    def __init__(self, key):
        self.key, self.file, self.queue = key, f"/dev/shm/object-{key}", f"/queue-{key}".encode()

    def make(self):
        os.umask(0)
        os.close(os.open(self.file, os.O_CREAT | os.O_WRONLY, 0o666))
        checked(libc.mq_open(self.queue, os.O_CREAT | os.O_RDWR, 0o666, None))
        return [checked(each) for each in (libc.shmget(self.key, 4096, IPC_CREAT | 0o666),
                                           libc.semget(self.key, 1, IPC_CREAT | 0o666),
                                           libc.msgget(self.key, IPC_CREAT | 0o666))]

    def uses(self, ids):
        memory, semaphores, messages = ids
        return [lambda: read(self.file), lambda: os.truncate(self.file, 1),
                lambda: checked(libc.mq_open(self.queue, os.O_RDWR)),
                lambda: checked(libc.shmget(self.key, 0, 0)), lambda: checked(libc.shmat(memory, None, 0)),
                lambda: checked(libc.semop(semaphores, (ctypes.c_short * 3)(0, 1, 0), 1)),
                lambda: checked(libc.msgsnd(messages, (ctypes.c_long * 2)(1), 1, IPC_NOWAIT))]

    def removals(self, ids):
        memory, semaphores, messages = ids
        return [lambda: (os.rename(self.file, f"{self.file}~"), os.rename(f"{self.file}~", self.file)),
                lambda: os.unlink(self.file), lambda: checked(libc.mq_unlink(self.queue)),
                lambda: checked(libc.shmctl(memory, 0, None)), lambda: checked(libc.semctl(semaphores, 0, 0)),
                lambda: checked(libc.msgctl(messages, 0, None))]
