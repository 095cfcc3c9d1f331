"""A migration, or the move of a migrated session, may stop at any step."""

import itertools
import json
import os
import re
import resource
import shutil

import pytest

import faults
from conftest import own_directory

OLD = 10**9  # the time of the sessions' files


@pytest.fixture
def top():
    """In memory, since some hundred runs each sync their filesystem."""
    with own_directory("/dev/shm") as directory:
        yield directory


class World:
    """P may read the whole volume, and denies itself a key. Session q goes to Q, which does not exist yet."""

    def __init__(self, binary, execute, top):
        self.binary, self.execute, self.top = binary, execute, top
        self.data, self.config = top / "w/data", top / "w/config"
        self.flags = ["--from", self.data, "--to", self.data / "new", "--map", "map.csv", "--jobs", "1"]
        self.sh(f"""mkdir -p w/data/sessions/p w/data/sessions/q w/config/projects; cd w/data/sessions
            echo key > p/key; echo Q > q/file; ln q/file q/same; touch -d @{OLD} * */*
            printf 'session_id,project_id\\np,P\\nq,Q\\n' > {top}/map.csv
            echo '{{name: P, filesystem_policy: {{read_only: [{self.data}], deny: [{self.data}/sessions/p/key]}}}}' \
                > {self.config}/projects/P.yaml""")

    def sh(self, script):
        assert self.execute("sh", "-ec", script).returncode == 0

    def run(self, *words, under=()):
        return self.execute(*under, self.binary, *words, "--config", self.config)

    def readable(self, project, paths):
        """It also shows that the folder loads."""
        asked = self.execute(self.binary, "authorize", "--config", self.config, "--project", project, "--json", "--",
                             self.data / "no-such-file", *paths)
        assert asked.returncode in (0, 1), asked.stderr
        return {str(path) for path in paths} - {each["path"] for each in json.loads(asked.stdout)["refused"]}

    def copies(self, project="*"):
        return [path for path in self.data.glob(f"new/{project}/**/*") if path.is_file()]

    def state(self):
        """The volume and the projects' files. A time counts only as whether it is the source's."""
        return frozenset((path, path.lstat().st_mode, path.lstat().st_mtime == OLD,
                          os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes())
                         for path in [*self.data.rglob("*"), *self.config.glob("projects/[!.]*")])

    def interrupted(self, words, check_finished=lambda: None):
        """Yields each distinct state that a fault leaves. Then the same command must finish as if undisturbed."""
        self.sh("cp -a w start")
        assert self.run(*words, under=faults.tracing(self.top / "log")).returncode == 0
        finished, seen, full_disks = self.state(), set(), 0
        for step, fault in itertools.product(faults.steps(self.top / "log"), faults.FAULTS):
            shutil.rmtree(self.top / "w")
            self.sh("cp -a start w")
            faster = [] if fault == "kill" else ["--seccomp-bpf"]  # with which strace sends no signal
            stopped = self.run(*words, under=faults.injecting(step, fault) + faster)
            full_disks += "No space left on device" in stopped.stderr
            assert fault != "kill" or stopped.returncode == -9, step
            assert stopped.returncode != 0 or self.state() == finished, (step, fault)
            state = self.state(), frozenset(self.config.rglob(".*"))
            if state not in seen:
                seen.add(state)
                yield step, fault
                status = (0, 2) if state[0] == finished else (0,)  # `remove-root` refuses what is removed
                assert self.run(*words).returncode in status and self.state() == finished, (step, fault)
                check_finished()
        assert full_disks > 0


@pytest.fixture
def world(binary, execute, top):
    return World(binary, execute, top)


def test_no_copy_is_exposed_wherever_a_migration_stops(world):
    def verify():
        assert world.run("verify", *world.flags).stdout == "passed\n"

    unfinished = set()
    for step in world.interrupted(["migrate", *world.flags], verify):
        copies = world.copies()  # Q's file, and the key that P denies itself
        assert world.readable("P", copies) == set(), step
        unfinished |= {path.name for path in copies if ".migrating-" in str(path)}
    assert {"key", "file"} <= unfinished
    assert world.run("migrate", *world.flags).returncode == 0
    assert len(world.readable("Q", world.copies())) == 2
    assert ".migrating" not in (world.config / "projects/P.yaml").read_text()


def test_copies_have_their_owner_when_a_session_fails(world, bulkhead):
    world.sh("mkdir w/data/sessions/z; touch w/data/sessions/z/locked; chmod 0 w/data/sessions/z/locked")
    stopped = world.run("migrate", *world.flags)
    assert stopped.returncode == 1 and "locked" in stopped.stderr
    copy = world.data / "new/Q/sessions/q/file"
    assert copy.read_text() == "Q\n"
    for path, verdict in (copy, 1), (world.data / "sessions/q/file", 0):
        assert bulkhead("why", "--config", world.config, "--project", "P", "read", path).returncode == verdict
    assert world.run("verify", *world.flags).returncode == 1


def test_a_changed_map_is_refused_while_a_copy_is_unfinished(world):
    world.sh("chmod 0 w/data/sessions/q/file")
    assert world.run("migrate", *world.flags).returncode == 1
    world.sh("chmod 600 w/data/sessions/q/file; sed -i s/Q/P/ map.csv")
    refused = world.run("migrate", *world.flags)
    assert refused.returncode == 2 and "Q/sessions/.migrating-q: belongs to project P" in refused.stderr


@pytest.mark.parametrize("command", ["move-root {}/p --to Q", "remove-root P {}/p", "add-root P {}/later"])
def test_a_migrated_session_has_one_owner_wherever_its_move_stops(world, command):
    assert world.run("migrate", *world.flags).returncode == 0
    world.sh(f"cd w/data/sessions; rm -r p; ln -s {world.data}/new/P/sessions/p p; mkdir later; echo x > later/file")
    file = world.config / "projects/P.yaml"  # without the rule on the old path, as the symlink leads to its twin
    file.write_text(re.sub(rf"{world.data}/sessions/p/key, *", "", file.read_text()))
    for step in world.interrupted(["project", *command.format(world.data / "sessions").split()]):
        for project in "P", "Q":
            assert world.readable(project, world.copies()) == {
                str(path) for path in world.copies(project) if path.name != "key"}, step


def test_sessions_are_on_disk_before_their_names_and_their_names_before_success(world):
    assert world.run("migrate", *world.flags, under=faults.tracing(world.top / "log")).returncode == 0
    calls = [call for call in re.findall(r"^\d+ +(\w+\(.*)", (world.top / "log").read_text(), re.M)
             if not call.startswith(("open", "fsync"))]
    named = [index for index, call in enumerate(calls) if re.match(r'rename.*"\.migrating-[pq]"', call)]
    assert len(named) == 2 and all(calls[index - 1].startswith("syncfs") for index in named)
    view = next(index for index in range(named[-1] + 1, len(calls)) if calls[index].startswith("rename"))
    assert any(call.startswith("syncfs") for call in calls[named[-1]:view])


def test_verify_reads_the_copy_from_the_disk(binary, execute):
    with own_directory("/var/tmp") as top:  # which is no tmpfs
        world = World(binary, lambda *words: execute(*words, cwd=top), top)
        size = 4 << 20
        (world.data / "sessions/p/key").write_bytes(os.urandom(size))
        assert world.run("migrate", *world.flags).returncode == 0
        assert (world.data / "new/P/sessions/p/key").read_bytes() == (world.data / "sessions/p/key").read_bytes()
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        assert world.run("verify", *world.flags).stdout == "passed\n"
        assert (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before) * 512 >= size
