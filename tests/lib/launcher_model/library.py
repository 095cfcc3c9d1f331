"""The model and `why`, by way of tests/kernel/walk/questions.cpp."""

import ctypes
import functools
import json
from ctypes import c_bool, c_char_p, c_int, c_void_p

PR_SET_DUMPABLE = 4
ACTIONS = ["inspect", "read", "write", "execute", "create", "symlink", "remove", "link", "rename", "exchange"]


@functools.cache
def load(build):
    library = ctypes.CDLL(build / "tests/libwalk.so")
    library.model_new.restype = library.plan_new.restype = c_void_p
    library.model_delete.argtypes = library.plan_delete.argtypes = [c_void_p]
    library.model_refusal.argtypes = [c_void_p, c_int, c_char_p, c_char_p, c_bool]
    library.plan_refusal.argtypes = [c_void_p, c_char_p, c_char_p]
    return library


def become_dumpable():
    """A change of user leaves /proc/self to root, and a plan tries a user namespace through it."""
    assert ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0


class Model:
    def __init__(self, library, project, sandboxes=(), own=(), foreign=()):
        self.library, self.answers = library, {}
        self.pointer = library.model_new(json.dumps({
            "kind": "bound", "mode": "enforce", "own": own, "foreign": foreign, "partitions": [], "shares": [],
            "withheld": [], "not_withheld": [], "mount_points": [], "grants": {},
            "project": project, "sandboxes": sandboxes}).encode())

    def __del__(self):
        self.library.model_delete(self.pointer)

    def refusal(self, action, path, new_path="", moves_plain_files=False):
        question = action, path, new_path, moves_plain_files
        if question not in self.answers:
            self.answers[question] = self.library.model_refusal(
                self.pointer, ACTIONS.index(action), path.encode(), new_path.encode(), moves_plain_files)
        return self.answers[question]

    def rights(self, path):
        return {action for action in ("read", "write", "execute") if not self.refusal(action, path)}


class Why:
    """What `bulkhead why` computes, with one plan for many questions."""

    def __init__(self, library, policy_file, project, config):
        self.library = library
        self.pointer = library.plan_new(policy_file.encode(), project.encode(), config.encode())
        assert self.pointer, "`why` has no plan for a sandbox that starts"

    def __del__(self):
        self.library.plan_delete(self.pointer)

    def refusal(self, access, path):
        return self.library.plan_refusal(self.pointer, access.encode(), path.encode())
