"""A program that runs each argument as Python, and prints "ok" or the errno that it ended with.

With the one argument "-", it takes them from its input, as string literals.
"""

CALL = """
import ctypes, errno, fcntl, mmap, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def c(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def connect(address):
    socket.socket(socket.AF_UNIX).connect(address)
for code in map(eval, sys.stdin) if sys.argv[1:] == ["-"] else sys.argv[1:]:
    try:
        exec(code)
        print("ok", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""
PYTHON = ["/usr/bin/python3", "-S", "-c", CALL]
