"""On random sites, `who` and `--dry-run` agree with real opens, and `undo` brings every verdict back.

REVIEW=SEED,SITES,CHANGES chooses another run.
"""

import collections
import json
import os
import random
import struct
from pathlib import Path

import steps
from harness import bulkhead, child, outcome, sh, succeeds

SEED, SITES, CHANGES = map(int, os.environ.get("REVIEW", "34,4,9").split(","))
USERS = {"rhea": 4001, "saul": 4002, "tess": 4003}
GROUP, IN_GROUP = 4010, ["rhea", "saul"]
NAMES = ["r1", "r2", "r3"]


def set_acl(path, user, rights, mode):
    entries = [(1, mode >> 6, -1), (2, rights, user), (4, mode >> 3 & 7, -1), (16, 7, -1), (32, mode & 7, -1)]
    os.setxattr(path, "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))


class Site:
    def __init__(self, draw, top):
        self.draw, self.top = draw, top
        self.roots = [top / "labs" / name for name in NAMES]
        self.common = [top / "common", top / "common/inner", top / "spare"]
        self.directories = [*self.roots, *(root / "part" for root in self.roots), top / "labs/unowned", *self.common,
                            *(top / "scratch" / name for name in USERS)]
        self.files = [directory / "file" for directory in self.directories]
        for directory in self.directories:
            directory.mkdir(parents=True)
            (directory / "file").touch()
            for path, modes in (directory, [0o755] * 5 + [0o750]), (directory / "file", [0o666] * 3 + [0o644, 0o660]):
                os.chown(path, draw.choice(list(USERS.values())), draw.choice([0, GROUP]))
                path.chmod(mode := draw.choice(modes))
                if draw.random() < 0.2:
                    set_acl(path, draw.choice(list(USERS.values())), draw.choice([0, 5, 7]), mode)
        self.projects = {name: self.draw_project(name) for name in NAMES}

    def draw_project(self, name):
        draw, root, rules = self.draw, self.top / "labs" / name, collections.defaultdict(list)
        for path in draw.sample(self.common, 2):
            rules[draw.choice(["read_only", "read_write", "deny"])].append(path)
        rules[draw.choice(["read_only", "read_write"])] += [self.top / "scratch/${USER}"] * draw.randrange(2)
        shared = draw.choice([[], [], [root], [root / "part"]])
        if not shared:
            rules[draw.choice(["read_only", "deny"])].append(root / "part")
        return {"roots": [root], "members": {"users": list(USERS)}, "match": {"slurm_accounts": [name]},
                "mode": draw.choice(["enforce"] * 4 + ["ownership", "audit"]), "filesystem_policy": rules,
                "shares": [{"path": path, "with": [draw.choice([each for each in NAMES if each != name])]}
                           for path in shared]}

    def draw_change(self, turn):
        draw = self.draw
        one, other = draw.sample(NAMES, 2)
        root = self.top / "labs" / one
        replacement = self.top / "replacement.yaml"
        replacement.write_text(json.dumps({"name": one, **self.draw_project(one)}, default=str))
        changes = [["allow", one, draw.choice(self.common), "--literal", *draw.choice([[], ["--rw"]])],
                   ["share", one, root, "--with", other],
                   ["set-mode", one, draw.choice(["enforce", "ownership", "audit"])],
                   ["add-root", one, self.top / "labs/unowned"], ["add-root", one, self.top / "scratch/rhea"],
                   ["remove-root", one, root], ["move-root", root, "--to", other], ["delete", one],
                   ["apply", replacement]]
        return changes[turn % len(changes)]

    def opens(self, user, cgroup=None):
        """For each file, whether it opens for reading and for writing."""
        def probe():
            os.setgroups([GROUP] * (user in IN_GROUP))
            os.setresgid(*[USERS[user]] * 3)
            os.setresuid(*[USERS[user]] * 3)
            return {file: tuple(outcome(os.open, file, flags) == "ok" for flags in (os.O_RDONLY, os.O_WRONLY))
                    for file in self.files}
        return child(probe, cgroup, None)

    def verdicts(self, names):
        found = {}
        for name in names:
            for user, uid in USERS.items():
                job, stepd, task = steps.new_step()
                assert "error" not in steps.bind(stepd, job, account=name, uid=uid)
                found |= {(name, user, file): rights for file, rights in self.opens(user, task).items()}
        return found

    def check_who(self, verdicts):
        for file in self.files:
            answer = json.loads(succeeds(bulkhead("who", file, "--json")))
            told = {(each["project"], each["user"]): (each["read"], each["write"]) for each in answer["access"]}
            real = {key[:2]: rights for key, rights in verdicts.items() if key[2] == file}
            assert {key: told.get(key, (False, False)) for key in real} == real, (file, answer)

    def predict(self, changes, key, before, by_modes):
        """None for a path of one user, if a term changes, such as the mode or a rule with ${USER}."""
        name, user, file = key
        own = [each for each in changes if name in each["projects"]]
        rows = {Path(each["what"]): each["after"] for each in sorted(own, key=lambda each: each["user"] == user)
                if each["kind"] == "path" and each["user"] in (None, user)}
        if file.parent == self.top / "scratch" / user and any(each["kind"] == "term" for each in own):
            return None
        for path in file.parents:
            if path in rows:
                after = rows[path]
            elif path.parent == self.top / "labs":
                is_own = path.name == name
                after = next((each["after"] for each in own if each["kind"] == "other_roots" and not is_own), None)
            else:
                continue
            return before if after is None else ("read" in after and by_modes[0], "write" in after and by_modes[1])
        return before


def test_who_dry_run_and_undo_agree_with_the_kernel(node):
    with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
        passwd.writelines(f"{name}:x:{uid}:{uid}::/home/{name}:/bin/sh\n" for name, uid in USERS.items())
        group.write(f"reviewed:x:{GROUP}:{','.join(IN_GROUP)}\n")
    sh("mkdir -p /srv/review; mount -t tmpfs review /srv/review")
    counts = collections.Counter()
    for number in range(SITES):
        site = Site(random.Random(SEED * 1000 + number), Path(f"/srv/review/{number}"))
        node.use(site.projects, {"partitioned": [site.top / "labs"]})
        by_modes = {user: site.opens(user) for user in USERS}
        before = site.verdicts(NAMES)
        site.check_who(before)
        counts.update(map(str, before.values()))
        for turn in range(CHANGES):
            change = site.draw_change(turn)
            preview = bulkhead("project", *change, "--dry-run", "--json")
            made = bulkhead("project", *change)
            assert made.returncode == preview.returncode, (change, made.stderr, preview.stderr)
            changes = json.loads(preview.stdout)["changes"] if made.returncode == 0 else []
            after = site.verdicts([name for name in NAMES if ["delete", name] != change])
            for key, real in after.items():
                predicted = site.predict(changes, key, before[key], by_modes[key[1]][key[2]])
                assert predicted in (None, real), (change, key, changes)
                counts["changed" if real != before[key] else "kept"] += predicted is not None
            if turn % 4 == number % 4:
                site.check_who(after)
            if changes:
                succeeds(bulkhead("project", "undo"))
                assert site.verdicts(NAMES) == before, change
                counts["undone"] += 1
            node.agent.denials()
    print(counts)
    assert min(counts[key] for key in ("changed", "(True, True)", "(True, False)", "(False, False)")) > 5 * SITES
    node.clear()
