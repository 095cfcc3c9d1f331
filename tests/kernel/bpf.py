"""Uses up the guest kernel's room, to see what the agent does without it."""

import contextlib
import ctypes
import os
import struct

from harness import SYS_BPF, syscall


def call(command, layout, *fields):
    """Bytes are passed by address."""
    buffers = [ctypes.create_string_buffer(each) if isinstance(each, bytes) else each for each in fields]
    attribute = struct.pack(layout, *(each if isinstance(each, int) else ctypes.addressof(each) for each in buffers))
    return syscall(SYS_BPF, command, ctypes.create_string_buffer(attribute), len(attribute))


@contextlib.contextmanager
def filled(pinned_map):
    """For a map with keys of up to 16 bytes."""
    fd, keys = call(7, "Q", pinned_map.encode()), []
    with contextlib.suppress(OSError):
        while True:
            key = struct.pack("QQ", 2**60 + 2**31 + len(keys), 0)
            call(2, "IQQQ", fd, key, bytes(256), 0)
            keys.append(key)
    try:
        yield
    finally:
        for key in keys:
            call(3, "IQ", fd, key)
        os.close(fd)


@contextlib.contextmanager
def crowded(hook):
    """Attaches programs that allow everything until the hook takes no more."""
    lsm, mac = 29, 27
    target = ctypes.CDLL("libbpf.so.1").libbpf_find_vmlinux_btf_id(hook, mac)
    return_zero = bytes([0xb7] + [0] * 7 + [0x95] + [0] * 7)
    fds = []
    with contextlib.suppress(OSError):
        while True:
            fds.append(call(5, "IIQQ44xI36xI", lsm, 2, return_zero, b"GPL", mac, target))
            fds.append(call(17, "QI", 0, fds[-1]))
    try:
        yield
    finally:
        for fd in fds:
            os.close(fd)
