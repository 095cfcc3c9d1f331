"""A random tree, with a sandbox policy or a project over it, or both."""

import json
import os
from fnmatch import fnmatchcase

from .tree import Tree, parent_of, within

NAMES = ["a", "b", "ab", "c", ".env", "k.pem"]
GLOBS = [".env", "*.pem", ".e*", "ab", "[bc]*", "?b", "a/b", "c/*", "*/.env", "a*/k.pem"]
KINDS = ["read_write", "read_only", "deny", "no_execute"]
MODES = [0o755] * 8 + [0o700, 0o644, 0o555, 0o000, 0o100, 0o300, 0o500, 0o600]
MAX_DEPTH = 5
# The narrower rules decide which calls the supervisor takes, if any.
SHAPES = ["policy", "patterns", "project", "only_grants", "patterns", "both", "deny_in_read_only", "beside_project"]


def place_of(rule):
    return rule.partition("/**/")[0]


def leaves_nothing(exception, pattern):
    """A policy with such a pair is refused."""
    (top, name), (place, other) = exception.split("/**/"), pattern.split("/**/")
    names, globs = place[len(top):].split("/")[1:], name.split("/")
    return within(place, top) and (name == other or any(
        all(map(fnmatchcase, names[start:], globs)) for start in range(len(names) - len(globs) + 1)))


class World:
    def __init__(self, random, directory, shape):
        self.random, self.shape, self.tree = random, shape, Tree(directory)
        for name in NAMES[:4]:
            self.tree.change("mkdir", f"/{name}", argument=0o755)
        while len(self.tree.paths) < 50:
            self.add_something()
        self.own, self.foreign = [], []
        if shape in ("project", "both", "beside_project"):
            places = [path for path in self.tree.directories.values() if path.count("/") > 1]
            self.foreign = [random.choice([path for path in places if within(path, "/a")] + ["/c"])]
            self.own = ["/ab"] if shape != "beside_project" else []
        self.project = self.some_rules() if self.own else None
        self.sandbox = self.some_rules() if shape != "project" else None
        self.rule_sets = [rules for rules in (self.project, self.sandbox) if rules]
        self.roots = self.own + self.foreign
        self.declared = sorted({place_of(rule) for rules in self.rule_sets for kind in rules for rule in rules[kind]})
        self.link_a_match()
        self.write_files(directory)

    def link_a_match(self):
        """Chance alone would rarely make a symlink to a file that a `deny` pattern matches."""
        files = [path for path, node in self.tree.nodes.items() if node.kind == "file"]
        for rule in self.sandbox["deny"] if self.sandbox else []:
            top, _, glob = rule.partition("/**/")
            for name in NAMES:
                if fnmatchcase(name, glob) and top in self.tree.directories.values():
                    self.tree.change("symlink", f"{top or '/a'}/{name}", argument=self.random.choice(files))

    def some_path(self, top="", new=0.2):
        """With that chance it is some name in a directory, and may be missing."""
        paths, prefix = self.tree.paths, top + "/"
        path = self.random.choice([path for path in paths if path == top or path.startswith(prefix)] if top else paths)
        if not path or self.random.random() < new:
            path = path if self.tree.nodes[path].kind == "directory" else parent_of(path)
            return f"{path if path.count('/') < MAX_DEPTH else parent_of(path)}/{self.random.choice(NAMES)}"
        return path

    def some_target(self, link):
        target = self.some_path()
        return target if self.random.random() < 0.4 else os.path.relpath(target, parent_of(link) or "/")

    def add_something(self, path=None):
        path = path or self.some_path(new=1)
        name, argument = self.random.choice(
            [("mkdir", 0o755), ("create_new", path.encode())] * 3 + [("symlink", self.some_target(path))])
        return self.tree.change(name, path, argument=argument)

    def some_rules(self):
        """/a is writable, and each of its neighbours may be undeclared."""
        choose, chance = self.random.choice, self.random.random
        kinds = {"/a": "read_write"}
        if self.shape == "only_grants":
            kinds |= {"/b": "read_only", self.some_path("/b"): "read_write", self.some_path("/c"): choose(KINDS[:2])}
        elif self.shape == "deny_in_read_only":
            kinds |= {"/b": "read_only", self.some_path("/b"): "deny", "/b/**/.env": "deny"}
        else:
            kinds |= {path: choose(KINDS[:2]) for path in ("/b", "/ab") if chance() < 0.6}
            kinds |= {"": "read_only"} if chance() < 0.2 else {}
            for _ in range(self.random.randint(2, 7)):
                kinds.setdefault(self.some_path(choose(["", "/a"])), choose(KINDS))
        if self.shape in ("patterns", "both") or (self.own + self.foreign and chance() < 0.5):
            places = ["/a", "/a", "", *(path for path in self.tree.directories.values() if path.count("/") < 3)]
            patterns = {f"{choose(places)}/**/{choose(GLOBS)}": choose(["deny", *KINDS[1:]]) for _ in range(3)}
            exceptions = [f"{choose(places)}/**/{choose(GLOBS)}" for _ in range(choose([0, 1, 2]))]
            kinds |= patterns | {each: "except" for each in exceptions
                                 if not any(leaves_nothing(each, pattern) for pattern in patterns)}
        kinds = {rule: kind for rule, kind in kinds.items() if not any(within(rule, root) for root in self.foreign)}
        return {kind: [rule for rule in kinds if kinds[rule] == kind] for kind in [*KINDS, "except"]}

    def write_files(self, directory):
        def absolute(paths):
            return [self.tree.real.top + path for path in paths]

        def policy(rules):
            return {"filesystem_policy": {kind: absolute(paths) for kind, paths in rules.items()}}

        (directory / "config/projects").mkdir(parents=True)
        files = {"policy.yaml": self.sandbox and policy(self.sandbox),
                 "config/projects/Q.yaml": self.foreign and {"name": "Q", "roots": absolute(self.foreign)},
                 "config/projects/P.yaml": self.project and {"name": "P", "roots": absolute(self.own),
                                                             "members": {"users": [os.getuid()]},
                                                             **policy(self.project)}}
        for name, contents in files.items():
            if contents:
                (directory / name).write_text(json.dumps(contents))
        self.policy_file = f"{directory}/policy.yaml" if self.sandbox else ""
        self.project_name, self.config = "P" if self.project else "", f"{directory}/config"
        self.flags = ["--config", self.config, *["--policy", self.policy_file] * bool(self.sandbox),
                      *["--project", "P"] * bool(self.project)]

    def change_from_outside(self):
        """Returns what it did, or None. Roots keep their names, since one that is made again "is not covered"."""
        tree, choose = self.tree, self.random.choice
        path = choose(self.declared) if self.random.random() < 0.2 else self.some_path()
        node, other = tree.nodes.get(path), self.some_path(new=0.8)
        closed = [way for directory, way in tree.directories.items() if directory.mode & 0o700 != 0o700]
        if closed and self.random.random() < 0.4:
            return None if tree.change("chmod", choose(closed), argument=0o755) else "chmod"
        if not path or tree.nodes.get(parent_of(path)) not in tree.directories:
            return None
        if not node:
            return None if self.add_something(path) else "create"
        kind = choose(["replace", "remove", "move", "chmod"])
        if kind == "chmod":
            return None if node.kind == "symlink" or tree.change("chmod", path, argument=choose(MODES)) else kind
        # The large trees at the top stay for most of a run, or little would be left to allow.
        if any(within(root, each) for root in self.roots for each in (path, other)) or (
                path.count("/") == 1 and self.random.random() < 0.95):
            return None
        if kind == "move":
            return None if other.count("/") == 1 or tree.change("rename", path, other) else kind
        if kind == "remove" or node.kind == "directory":
            tree.remove(path)
            if kind == "replace":
                tree.change("mkdir", path, argument=0o755)
            return kind
        if self.add_something(path + "~"):
            return None
        if tree.change("rename", path + "~", path):
            tree.remove(path + "~")
            return None
        return kind
