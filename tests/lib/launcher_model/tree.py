"""The tree on disk, its twin, and a picture of both that says where a path leads. Paths are "" or start with "/"."""

import errno
import functools
import os
import stat
from typing import NamedTuple

from .caller import Caller

MAX_LINKS = 40  # as in the kernel


def within(path, tree):
    return (path + "/").startswith(tree + "/")


def parent_of(path):
    return path.rpartition("/")[0]


@functools.lru_cache(4096)
def ways_to(path):
    return [*ways_to(parent_of(path)), path] if path else [""]


class Node:
    def __init__(self, kind, mode=0o755, target=None):
        self.kind, self.mode, self.target, self.children = kind, mode, target, {}


class Place(NamedTuple):
    """Where a lookup has ended. With an error, that is short of its last name."""
    path: str
    node: Node = None
    error: int = 0
    links: int = 0


class LeavesTree(Exception):
    pass


class Tree:
    def __init__(self, directory):
        self.real, self.twin = Caller(f"{directory}/real"), Caller(f"{directory}/twin")
        for caller in self.real, self.twin:
            os.mkdir(caller.top)
        self.root = Node("directory")
        self.index()

    def index(self):
        self.nodes, self.paths = {"": self.root}, [""]
        for path in self.paths:
            for name, node in self.nodes[path].children.items():
                self.nodes[f"{path}/{name}"] = node
                self.paths.append(f"{path}/{name}")
        self.directories = {node: path for path, node in self.nodes.items() if node.kind == "directory"}

    def way_to(self, path):
        """What exists of it and of the directories above it, from the top down."""
        return [way for way in ways_to(path) if way in self.nodes]

    def closed_above(self, path, bits=0o100):
        return [way for way in self.way_to(parent_of(path))
                if self.nodes[way].kind == "directory" and self.nodes[way].mode & bits != bits]

    def look_up(self, here, text, follows, hidden=()):
        """From the directory `here`. Nothing is found in those that are `hidden`."""
        names, links = text.split("/")[::-1], 0
        while names:
            name, node = names.pop(), self.nodes.get(here)
            if not name:
                continue
            if node is None or node.kind != "directory":
                return Place(here, None, errno.ENOTDIR if node else errno.ENOENT)
            if name == ".." and (not here or here in hidden):
                raise LeavesTree
            if here in hidden or not node.mode & 0o100:
                return Place(here, None, errno.ENOENT if here in hidden else errno.EACCES)
            child = node.children.get(name)
            if child and child.kind == "symlink" and (names or follows):
                if (links := links + 1) > MAX_LINKS:
                    return Place(here, None, errno.ELOOP)
                here = "" if child.target.startswith("/") else here
                names += child.target.split("/")[::-1]
            elif name != ".":
                here = parent_of(here) if name == ".." else f"{here}/{name}"
        return Place(here, self.nodes.get(here), 0, links)

    def put(self, path, node):
        children, name = self.nodes[parent_of(path)].children, path.rpartition("/")[2]
        if node:
            children[name] = node
        else:
            del children[name]

    def note(self, name, place, other, argument):
        """Of a call that has succeeded."""
        if name in ("chmod", "fchmod"):
            place.node.mode = argument
            return
        if name in ("create", "create_new") and not place.node:
            self.put(place.path, Node("file"))
        elif name == "mkdir":
            self.put(place.path, Node("directory", argument))
        elif name == "symlink":
            self.put(place.path, Node("symlink", target=argument))
        elif name in ("unlink", "rmdir"):
            self.put(place.path, None)
        elif other and other.node is not place.node:
            self.put(other.path, place.node)
            if name != "link":
                self.put(place.path, other.node if name == "exchange" else None)
        else:
            return
        self.index()

    def change(self, name, path, new_path=None, argument=None):
        """From outside, in both trees. The paths have no symlink before their last names. Returns the errno."""
        call = name, (None, path), new_path and (None, new_path), argument
        result, expected = self.real.make(*call), self.twin.make(*call)
        assert result == expected, f"the trees differ: {call} gives {result}, and on the twin {expected}"
        if not result[0]:
            self.note(name, Place(path, self.nodes.get(path)), new_path and Place(new_path, self.nodes.get(new_path)),
                      argument)
        return result[0]

    def remove(self, path):
        """With all that it holds, whatever the modes."""
        closed = {way: self.nodes[way].mode for way in self.closed_above(path, 0o700)}
        doomed = [each for each in self.paths if within(each, path)]
        for each in [*closed, *(each for each in doomed if self.nodes[each].kind == "directory")]:
            assert not self.change("chmod", each, argument=0o755)
        for each in reversed(doomed):
            assert not self.change("rmdir" if self.nodes[each].kind == "directory" else "unlink", each)
        for way in reversed(closed):
            assert not self.change("chmod", way, argument=closed[way])

    def compare(self):
        real, twin = (dict(describe(caller.top, "")) for caller in (self.real, self.twin))
        assert real == twin, f"the trees differ in {sorted(real.items() ^ twin.items())}"
        assert real.keys() == self.nodes.keys(), f"the picture is wrong in {real.keys() ^ self.nodes.keys()}"


def describe(top, path):
    status = os.lstat(top + path)
    if stat.S_ISLNK(status.st_mode):
        yield path, os.readlink(top + path).removeprefix(top)
        return
    os.chmod(top + path, 0o700)
    if stat.S_ISDIR(status.st_mode):
        yield path, status.st_mode
        for name in os.listdir(top + path):
            yield from describe(top, f"{path}/{name}")
    else:
        with open(top + path, "rb") as file:  # `utimes` sets times of the first day
            yield path, (status.st_mode, status.st_nlink, min(status.st_mtime, 86400), file.read())
    os.chmod(top + path, stat.S_IMODE(status.st_mode))
