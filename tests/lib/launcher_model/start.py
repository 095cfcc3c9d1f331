"""The rules as they hold for a run, which depends on the tree at its start."""

from .library import Model
from .tree import LeavesTree, parent_of, within
from .world import place_of

GRANTS = "read_write", "read_only"
EVERYTHING = {"read_write": [""]}


def plain(rules, *kinds):
    return [rule for kind in kinds for rule in rules.get(kind, []) if "/**/" not in rule]


def patterns(rules, *kinds):
    return [rule for kind in kinds for rule in rules.get(kind, []) if "/**/" in rule]


def nearest_kind(rules, path):
    above = {tree: kind for kind in (*GRANTS, "deny") for tree in plain(rules, kind) if within(path, tree)}
    return above[max(above, key=len)] if above else None


class Start:
    def __init__(self, library, world):
        self.library, self.world, self.tree = library, world, world.tree
        self.denied_targets = self.settle_symlinks()
        self.sandbox = world.sandbox and self.without_missing_grants(world.sandbox)
        if self.sandbox:
            self.sandbox["deny"] = self.sandbox["deny"] + self.denied_targets
        self.project = world.project or EVERYTHING
        self.model = Model(library, self.project, [self.sandbox] if self.sandbox else [], world.own, world.foreign)
        sets = [self.sandbox] if self.sandbox else []
        if world.project:
            sets.append({**world.project, "read_write": world.project["read_write"] + [
                root for root in world.own if root not in plain(world.project, "read_only", "deny")]})
        # Landlock and the mounts hold on to the files that the rules' paths have now.
        nodes = {path: node for path, node in self.tree.nodes.items() if not self.tree.closed_above(path)}
        self.grants = [{nodes[path]: nearest_kind(rules, path) for path in plain(rules, *GRANTS, "no_execute")
                        if path in nodes} for rules in sets]
        self.granted = {path: nodes.get(path) for rules in sets for path in plain(rules, *GRANTS)}
        listed = {path for rules in sets for path in plain(rules, *GRANTS, "deny", "no_execute")}
        # Of what is denied, only "a directory or program" is a mount point.
        unmounted = {path for rules in sets for path in plain(rules, "deny") if path in nodes
                     and nodes[path].kind == "file" and not nodes[path].mode & 0o111}
        self.anchors = {nodes[path]: path for path in [*sorted(listed - unmounted), *world.foreign] if path in nodes}
        self.supervised = self.find_supervised(sets, listed)

    def find_supervised(self, sets, listed):
        """The rights that a narrower rule takes, for which docs/supervisor.md has the supervisor handle the calls."""
        rights = self.model.rights
        pairs = [(rights(parent_of(path)), rights(path)) for path in listed if path]
        for rules in sets:
            for kind, left in ("deny", set()), ("read_only", {"read", "execute"}), ("no_execute", {"read", "write"}):
                for top in map(place_of, patterns(rules, kind)):
                    pairs += [(rights(path), left) for path in [top, *listed] if within(path, top)]
        return {right for had, left in pairs if had - left for right in had - left | had & {"write"}}

    def without_missing_grants(self, rules):
        """Such a grant is skipped, unless it takes from a writable tree around it."""
        def holds(path):
            return path in self.tree.nodes or "/**/" in path or (
                path in rules["read_only"] and nearest_kind(rules, parent_of(path)) == "read_write")

        return rules | {kind: list(filter(holds, rules[kind])) for kind in GRANTS}

    def settle_symlinks(self):
        """Returns the targets that a sandbox's `deny` holds for, by "Symlinks that match".

        It removes the other symlinks that would change the rules: those on a rule's way, and the matches that lead to
        no plain file of their own or that `run` may not find.
        """
        world, tree = self.world, self.tree
        sandbox = world.sandbox or {}
        by_paths = Model(self.library, {kind: plain(sandbox, kind) for kind in sandbox})
        by_patterns = Model(self.library, EVERYTHING | {"deny": patterns(sandbox, "deny")})
        by_all = Model(self.library, EVERYTHING | sandbox)
        kept = {}
        for link in [path for path, node in tree.nodes.items() if node.kind == "symlink"]:
            is_on_way = any(within(path, link) for path in world.declared)
            if not is_on_way and not by_patterns.refusal("read", link):
                continue
            try:
                target = tree.look_up("", link, True, world.foreign)
            except LeavesTree:
                target = None
            is_simple = target and target.links == 1 and target.node and target.node.kind == "file" and not any(
                within(path, target.path) for path in world.declared)
            is_found = not tree.closed_above(link, 0o500) and not any(
                by_paths.refusal("read", way) for way in tree.way_to(parent_of(link))[1:])
            if is_simple and is_found and not is_on_way and by_all.refusal("read", link):
                kept[link] = target.path
            else:
                tree.remove(link)
        return sorted({*kept, *kept.values()})

    def closed_ways(self):
        """The directories that keep `run` from a rule's path or a root, for which it may refuse to start."""
        return sorted({way for path in self.world.declared + self.world.roots
                       for way in self.tree.closed_above(path + "/")})

    def must_refuse(self):
        """The gap `unreachable`: the workload could open such a directory again."""
        sandbox = self.world.sandbox or {}
        by_paths = Model(self.library, {kind: plain(sandbox, kind) for kind in sandbox})
        return any(not by_paths.refusal("write", way) for rule in sandbox.get("deny", [])
                   for way in self.tree.closed_above(place_of(rule))[:1] if place_of(rule))

    def is_granted(self, path, right):
        """Whether it lies in files that had a grant of that right at the start."""
        nodes = [self.tree.nodes[way] for way in self.tree.way_to(path)]
        kinds = ["read_write"] if right == "write" else GRANTS
        return all(any(grants.get(node) in kinds for node in nodes) for grants in self.grants)

    def is_in_new_grant(self, path):
        """Whether a granted path on the way has another file than at the start."""
        return any(self.granted[way] is not self.tree.nodes[way] for way in self.tree.way_to(path)
                   if way in self.granted)

    def anchors_to(self, path):
        """The files on the way that had a rule or were a root at the start, and so may be mounts."""
        return [node for way in self.tree.way_to(path) if (node := self.tree.nodes[way]) in self.anchors]

    def moved_anchors_to(self, path):
        """Those of them that have been moved from outside."""
        return [node for node in self.anchors_to(path) if self.tree.nodes.get(self.anchors[node]) is not node
                or not within(path, self.anchors[node])]
