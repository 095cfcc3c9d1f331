"""Reaches the agent's maps, and uses up the guest kernel's room to see what the agent does without it."""

import contextlib
import ctypes
import json
import mmap
import os
import struct
import subprocess

from harness import PINS, SYS_BPF, syscall


def call(command, layout, *fields):
    """Bytes are passed by address."""
    buffers = [ctypes.create_string_buffer(each) if isinstance(each, bytes) else each for each in fields]
    attribute = struct.pack(layout, *(each if isinstance(each, int) else ctypes.addressof(each) for each in buffers))
    return syscall(SYS_BPF, command, ctypes.create_string_buffer(attribute), len(attribute))


def newest_map(name):
    """The id of a map that is not pinned."""
    maps = json.loads(subprocess.check_output(["bpftool", "--json", "map", "show"]))
    return max(each["id"] for each in maps if each.get("name") == name)


def has_any_project_mounted():
    """The kernel remembers that until a detach, in `mounting_projects` of bpf/state.h."""
    start, end = 354708, 354708 + 2**17 // 8
    fd = call(7, "Q", f"{PINS}/globals".encode())
    with mmap.mmap(fd, end, prot=mmap.PROT_READ) as state:
        os.close(fd)
        return any(state[start:end])


@contextlib.contextmanager
def filled(pin_or_id):
    """For a map with keys of 4, 8 or 16 bytes."""
    fd = call(14, "I", pin_or_id) if isinstance(pin_or_id, int) else call(7, "Q", pin_or_id.encode())
    info = ctypes.create_string_buffer(20)
    call(15, "IIQ", fd, len(info), info)
    _, _, key_size, value_size, capacity = struct.unpack("5I", info)
    keys = b"".join(struct.pack("QQ", 2**60 + 2**31 + number, 0)[:key_size] for number in range(capacity))
    keys, values = ctypes.create_string_buffer(keys), ctypes.create_string_buffer(value_size * capacity)
    batch = ctypes.create_string_buffer(struct.pack("QQQQIIQQ", 0, 0, *map(ctypes.addressof, (keys, values)), capacity,
                                                    fd, 0, 0))
    with contextlib.suppress(OSError):  # the batch then has the number of entries that have fitted
        syscall(SYS_BPF, 26, batch, len(batch) - 1)
    try:
        yield
    finally:
        syscall(SYS_BPF, 27, batch, len(batch) - 1)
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
