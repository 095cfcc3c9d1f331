"""Two runs in a row in each world, whose calls are held against the model and the twin."""

import errno
import json
import marshal
import multiprocessing
import os
import socket
import subprocess
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from random import Random

from . import library
from .differences import known_difference
from .start import Start
from .tree import LeavesTree
from .trial import SLOTS, draw
from .world import SHAPES, World

WORKLOAD = Path(__file__).with_name("caller.py").read_text()
CALLS_PER_CHANGE = 25
QUESTIONS_TO_PROGRAM = 3


class Disagreement(AssertionError):
    pass


def spelled(error):
    return errno.errorcode.get(error, "ok")


class Run:
    def __init__(self, walk, world):
        self.walk, self.world, self.tree, self.counts = walk, world, world.tree, walk.counts
        self.held, self.history = {}, deque(maxlen=8)
        self.start = Start(walk.library, world)
        if not self.launch():
            self.counts["starts refused for a closed directory"] += 1
            for way in self.start.closed_ways():
                assert not self.tree.change("chmod", way, argument=0o755)
            self.start = Start(walk.library, world)
            self.launch()
        self.why = library.Why(walk.library, world.policy_file, world.project_name, world.config)
        self.counts["runs, supervised for: " + (", ".join(sorted(self.start.supervised)) or "nothing")] += 1
        self.counts["paths denied by a matching symlink"] += len(self.start.denied_targets)

    def fail(self, what):
        world = self.world
        raise Disagreement(f"{what}\nproject: {world.project}\nsandbox: {self.start.sandbox}\nroots: {world.own}, and "
                           f"another's {world.foreign}\nlast changes from outside: {list(self.history)}")

    def launch(self):
        """Returns false if `run` has refused with reason."""
        self.channel, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with other_end:
            self.process = self.walk.start("run", *self.world.flags, *self.walk.flags, "--", "/usr/bin/python3", "-ISc",
                                           WORKLOAD, self.tree.real.top, output=other_end, before=self.walk.before_run)
        if self.channel.recv(1):
            if self.start.must_refuse():
                self.fail("it starts, though a denied path lies in a closed directory")
            return True
        self.channel.close()
        message = self.process.communicate()[1].decode()
        if self.process.returncode != 125 or not self.start.closed_ways() or not (
                "unreachable: " in message or "cannot reach" in message):
            self.fail(f"it does not start: {message}")
        return False

    def ask_program(self):
        """Before anything changes, since it makes a plan of its own."""
        for access in self.world.random.choices(["read", "write", "execute"], k=QUESTIONS_TO_PROGRAM):
            path = self.world.some_path()
            try:
                place = self.tree.look_up("", path, True, self.world.foreign)
            except LeavesTree:
                continue
            if not place.error:
                process = self.walk.start("why", "--json", *self.world.flags, access, self.tree.real.top + path)
                output, message = process.communicate()
                if not output or json.loads(output)["allowed"] == bool(self.model_for_why(access, place)):
                    self.fail(f"`bulkhead why {access} {path}` says {output.decode()}{message.decode()}")
                self.counts["answers of the program `why`"] += 1

    def model_for_why(self, access, place):
        return self.start.model.refusal("create" if access == "write" and not place.node else access, place.path)

    def ask_why(self, trial):
        (slot, text), place = trial.spellings[0], trial.places[0]
        start = trial.start_of(slot)
        # `why` follows every symlink, and takes the way from the top.
        if trial.lookup_errors or (place.node and place.node.kind == "symlink") or self.tree.closed_above(start):
            return
        for access in ["write"] if trial.action == "create" else trial.actions:
            if access in ("read", "write", "execute"):
                said = self.why.refusal(access, f"{self.tree.real.top}{start}/{text}")
                if said != self.model_for_why(access, place):
                    self.fail(f"`why` says {spelled(said)} to {access} {start}/{text}, which is {place.path}")
                self.counts["answers of `why`"] += 1

    def step(self):
        """Returns the outcome's name."""
        trial = draw(self.world, self.held, self.start.model)
        self.ask_why(trial)
        self.channel.send(marshal.dumps(trial.call))
        result = marshal.loads(self.channel.recv(4096))
        self.counts["by " + {None: "absolute path", "cwd": "relative path"}.get(trial.spellings[0][0], "dirfd")] += 1
        self.counts["through a symlink"] += any(place.links for place in trial.places)
        return self.judge(trial, result)

    def judge(self, trial, result):
        error = result[0]
        if error and error == trial.refusal:
            return "refused by the rules"
        # Of two lookups that fail, either may come first.
        if error in trial.lookup_errors and trial.places[1:]:
            return "refused by Unix"
        # The twin would show what is hidden, and must not make a change that the workload could not.
        difference = error and trial.changes and known_difference(self.start, trial, result)
        if not difference:
            expected = (trial.refusal, None) if trial.is_hidden else self.tree.twin.make(*trial.call)
            has_passed = not error or error == errno.ENOEXEC
            # Where both Unix and the rules refuse, either may come first.
            agrees = result == expected and not (has_passed and trial.refusal)
            difference = not agrees and known_difference(self.start, trial, result, expected)
            self.note(trial, not error, not expected[0])
            if agrees:
                return "allowed" if has_passed else "refused by Unix"
        if not difference:
            starts = [trial.start_of(slot) for slot, _ in trial.spellings]
            self.fail(f"{trial.call} from {starts}, which is {[place.path for place in trial.places]}, gives "
                      f"{spelled(error)} {result[1]}. The model says {spelled(trial.refusal)}, and the twin "
                      f"{spelled(expected[0])} {expected[1]}")
        return f"differs: {difference}"

    def note(self, trial, has_succeeded, twin_has_succeeded):
        if trial.name == "hold" and (has_succeeded or twin_has_succeeded):
            self.held.pop(trial.argument, None)
            if has_succeeded and twin_has_succeeded and not trial.refusal:
                self.held[trial.argument] = trial.places[0].node
        elif twin_has_succeeded:
            self.tree.note(trial.name, *[*trial.places, None][:2], trial.argument)

    def change_from_outside(self):
        def anchors():
            return {slot: self.start.anchors_to(self.tree.directories[node]) for slot, node in self.held.items()
                    if node in self.tree.directories}

        before, paths = anchors(), set(self.tree.paths)
        if kind := self.world.change_from_outside():
            self.counts[f"changes from outside: {kind}"] += 1
            self.history.append((kind, sorted(paths ^ set(self.tree.paths))[:4]))
        # A descriptor stays with its mount, so the rules say little of one whose directory has left that.
        self.held = {slot: self.held[slot] for slot, anchor in anchors().items() if anchor == before[slot]}

    def go(self, calls):
        outcomes = Counter()
        with self.process, self.channel:
            self.ask_program()
            for index in range(calls):
                outcomes[self.step()] += 1
                if index % CALLS_PER_CHANGE == CALLS_PER_CHANGE - 1:
                    self.change_from_outside()
        assert self.process.returncode == 0
        for slot in SLOTS:
            self.tree.twin.release(slot)
        self.tree.compare()
        self.counts.update(outcomes, calls=calls)
        return outcomes


class Walk:
    def __init__(self, build, program, directory, flags=(), before_run=None):
        """`flags` and `before_run` are for `bulkhead run` alone."""
        self.build, self.program, self.directory = build, program, directory
        self.flags, self.before_run = flags, before_run

    def start(self, *words, output=subprocess.PIPE, before=None):
        environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "BULKHEAD_SOCKET": f"{self.directory}/no-agent.sock"}
        return subprocess.Popen([self.program, *words], cwd="/", env=environment, stdin=subprocess.DEVNULL,
                                stdout=output, stderr=subprocess.PIPE, preexec_fn=before)

    def through_world(self, seed, index, calls):
        (directory := self.directory / str(index)).mkdir()
        world = World(Random(f"{seed}-{index}"), directory, SHAPES[index % len(SHAPES)])
        try:
            outcomes = Run(self, world).go(calls) + Run(self, world).go(calls)
        except AssertionError as error:
            raise type(error)(f"seed {seed}, world {index} ({world.shape}): {error}") from None
        refused = outcomes["refused by the rules"]
        assert outcomes["allowed"] and refused, f"seed {seed}, world {index} has only {outcomes}"
        self.counts["worlds"] += 1

    def count_world(self, seed, index, calls):
        self.library, self.counts = library.load(self.build), Counter()
        self.through_world(seed, index, calls)
        return self.counts

    def become(self, identity):
        library.load(self.build)  # while the build can still be read
        if identity:
            os.setgroups(identity["extra_groups"])
            os.setgid(identity["group"])
            os.setuid(identity["user"])
            library.become_dumpable()
        os.umask(0)

    def run(self, identity, seed, indexes, calls):
        """In processes of its own, as that user. Each world gets two runs of so many calls. Returns the counts."""
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork"), self.become, [identity]) as pool:
            return sum(pool.map(self.count_world, repeat(seed), indexes, repeat(calls)), Counter())
