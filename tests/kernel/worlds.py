"""Random trees, with projects and sandbox policies over them."""

import os

from harness import write

# Few enough to collide. The long ones end at and around the kernel's chunks of 27 bytes.
NAMES = ["a", "b", "ab", "é", "n" * 26, "n" * 27, "n" * 28, "n" * 54]
KINDS = ["read_write"] * 4 + ["read_only"] * 2 + ["deny", "no_execute"]


def within(path, tree):
    return (path + "/").startswith(tree + "/")


class World:
    """Paths here are relative to `top`, and start with a slash."""

    def __init__(self, random, top):
        self.random, self.top = random, top
        self.nodes = {"": "directory"}
        directories = [""]
        for _ in range(60):
            parent = directories[-1] if random.random() < 0.3 else random.choice(directories)
            path = f"{parent}/{random.choice(NAMES)}"
            if path not in self.nodes:
                self.nodes[path] = random.choice(["directory", "directory", "file"])
                directories += [path] * (self.nodes[path] == "directory")
        self.own, self.foreign = [], []
        for roots, others in [(self.own, self.foreign), (self.foreign, self.own)] * 2:
            path = self.some_path()
            if path and not any(within(path, other) or within(other, path) for other in others):
                roots.append(path)
        partition = random.choice(directories)
        roots = self.own + self.foreign
        is_usable = partition.count("/") > 1 and not any(within(partition, root) for root in roots)
        self.partitions = [partition] * is_usable
        self.rules, *self.sandboxes = (self.some_rules() for _ in range(random.choice([1, 1, 2, 3, 5])))

    def some_path(self):
        path = self.random.choice(list(self.nodes))
        if self.nodes[path] == "directory" and self.random.random() < 0.2:
            return f"{path}/{self.random.choice(NAMES)}"
        return path

    def may_be_listed(self, path):
        if any(within(path, root) for root in self.own):
            return True
        return not any(within(path, tree) for tree in self.foreign + self.partitions)

    def some_rules(self):
        kinds = {self.some_path(): self.random.choice(KINDS) for _ in range(self.random.randint(1, 7))}
        if self.random.random() < 0.8:
            kinds[""] = "read_write"
        return {kind: [self.top + path for path in kinds if kinds[path] == kind and self.may_be_listed(path)]
                for kind in dict.fromkeys(KINDS)}

    def absolute(self, paths):
        return [self.top + path for path in paths]

    def build(self):
        for path, kind in self.nodes.items():
            os.mkdir(self.top + path) if kind == "directory" else write(self.top + path)
