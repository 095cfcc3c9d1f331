"""One random call, and what the model says of it."""

import os
from errno import ENOENT

from .tree import LeavesTree, parent_of, within
from .world import MODES

SLOTS = ["cwd", 1, 2]
MAX_NAMES = 90
# How often each is drawn, what it asks of the rules in turn, and the kind of file that it is mostly given.
CALLS = {
    "lstat": (2, ["inspect"], None), "hold": (3, ["inspect"], "directory"), "access": (6, [], None),
    "read": (8, ["read"], "file"), "read_no_follow": (1, ["read"], "file"), "list": (4, ["read"], "directory"),
    "write": (4, ["write"], "file"), "update": (2, ["write", "read"], "file"), "empty": (1, ["write", "read"], "file"),
    "create": (4, ["write"], None), "create_new": (3, ["create"], "new"), "truncate": (3, ["write"], "file"),
    "chmod": (3, ["write"], None), "fchmod": (1, ["read", "write"], None), "utimes": (3, ["write"], None),
    "mmap": (3, ["read", "execute"], "file"), "execute": (3, ["execute"], "file"),
    "mkdir": (4, ["create"], "new"), "symlink": (3, ["symlink"], "new"),
    "unlink": (5, ["remove"], "file"), "rmdir": (4, ["remove"], "directory"),
    "link": (4, ["link"], "file"), "rename": (8, ["rename"], None), "exchange": (4, ["exchange"], None),
}
DRAWS = [name for name, (weight, _, _) in CALLS.items() for _ in range(weight)]
ON_NAMES = {"create", "symlink", "remove", "link", "rename", "exchange"}
ACCESSES = {os.R_OK: "read", os.W_OK: "write", os.X_OK: "execute"}


def draw(world, held, model):
    while True:
        try:
            return Trial(world, held, model)
        except LeavesTree:
            pass


class Trial:
    def __init__(self, world, held, model):
        """`held` has the directory that each slot of the workload's holds."""
        self.world, self.held, self.random = world, held, world.random
        self.name = name = self.random.choice(DRAWS)
        _, actions, kind = CALLS[name]
        if len(world.tree.paths) > MAX_NAMES and (kind == "new" or name in ("create", "link")):
            self.name, (_, actions, kind) = "unlink", CALLS["unlink"]
        paths = [self.some_path(kind)]
        if self.name in ("link", "rename", "exchange"):
            near = parent_of(paths[0]) if self.random.random() < 0.5 else ""
            paths.append(world.some_path(near if near in world.tree.nodes else "", 0.1 if name == "exchange" else 0.8))
        follows = self.name not in ("lstat", "read_no_follow") and ON_NAMES.isdisjoint(actions)
        self.spellings = [self.spell(path) for path in paths]
        self.places = [world.tree.look_up(self.start_of(slot), text, follows, world.foreign)
                       for slot, text in self.spellings]
        self.argument = self.some_argument(paths[0])
        self.call = self.name, self.spellings[0], self.spellings[1] if paths[1:] else None, self.argument
        self.judge(model, actions)

    def some_path(self, kind):
        world, tree = self.world, self.world.tree
        for _ in range(4):
            path = world.some_path(new=0.9 if kind == "new" or self.name == "create" else 0.05)
            node = tree.nodes.get(path)
            if not kind or (node.kind in (kind, "symlink") if node else kind == "new"):
                break
        if node and node.kind == "symlink" and self.random.random() < 0.5:
            target = tree.look_up("", path, True)
            if target.node and target.node.kind == "directory":
                return path + world.some_path(target.path, 0.9 if kind == "new" else 0.05)[len(target.path):]
        return path

    def start_of(self, slot):
        return "" if slot is None else self.world.tree.directories[self.held[slot]]

    def spell(self, path):
        slot = self.random.choice(SLOTS)
        if self.random.random() < 0.3 or self.held.get(slot) not in self.world.tree.directories:
            return None, path
        here, up = self.start_of(slot), ""
        while not within(parent_of(path), here):
            here, up = parent_of(here), up + "../"
        return slot, up + path[len(here) + 1:]

    def some_argument(self, path):
        match self.name:
            case "hold":
                return self.random.choice(SLOTS)
            case "access":
                return self.random.choice(list(ACCESSES))
            case "chmod" | "fchmod":  # the top stays open, for the launcher
                return self.random.choice(MODES) if self.places[0].path else 0o755
            case "mkdir":
                return self.random.choice(MODES) if self.random.random() < 0.3 else 0o755
            case "symlink":
                return self.world.some_target(path)
            case "truncate" | "utimes":
                return self.random.randrange(50)
            case "write" | "update" | "create" | "create_new":
                return b"%d" % self.random.getrandbits(20)

    def judge(self, model, actions):
        node = self.places[0].node
        if self.name == "access":
            is_search = self.argument == os.X_OK and node and node.kind == "directory"
            actions = ["inspect" if is_search else ACCESSES[self.argument]]
        elif self.name == "create" and not node:
            actions = ["create"]
        self.actions, self.action = actions, actions[-1]
        self.is_on_names = self.action in ON_NAMES
        self.changes = self.is_on_names or "write" in actions
        self.is_hidden = any(place.error == ENOENT and place.path in self.world.foreign for place in self.places)
        self.lookup_errors = [place.error for place in self.places if place.error]
        if self.lookup_errors:
            self.refusal = ENOENT if self.is_hidden else 0
            return
        moved = self.places[:2 if self.name == "exchange" else 1]
        is_plain = all(not place.node or place.node.kind == "file" for place in moved)
        new_path = self.places[1].path if self.places[1:] else ""
        refusals = [model.refusal(action, self.places[0].path, new_path, is_plain) for action in actions]
        self.refusal = next(filter(None, refusals), 0)
