"""Puts random worlds in force, and starts a workload in each."""

import contextlib
import json
import os
import random
import subprocess
from collections import namedtuple
from pathlib import Path

import filesystems
import steps
from harness import BULKHEAD, CGROUPS, NEW_MOUNTS, USER, become, checked, child, libc, new_cgroup, read
from worlds import World

LOCAL = {"tmpfs", "ext4", "xfs", "btrfs", "overlay"}  # where no server has a say in modes, owners and calls
# Each adds to a world what a plain one lacks.
FEATURES = [["view"], ["view elsewhere"], ["private"], ["grants"], ["view elsewhere", "private"]]


def make_world(name, kind, features=(), suits=lambda world: True):
    """Builds the first that suits."""
    source = random.Random(name)
    while not suits(world := draw_world(source, name, kind, features)):
        pass
    world.build()
    return world


def draw_world(source, name, kind, features):
    world = World(source, f"{filesystems.mounted(kind)}/world-{name}", "small" in features)
    world.filesystem = kind
    if "shares" in features:
        world.add_shares()
    world.mode = next((mode for mode in ("ownership", "audit") if mode in features), "enforce")
    if "view" in features:
        world.add_view()
    if "view elsewhere" in features:
        os.makedirs(f"/mnt/view-{name}", exist_ok=True)
        world.add_view(f"/mnt/view-{name}")
    if "private" in features:
        world.add_private()
    if "grants" in features:
        world.add_grants()
    if "patterns" in features:
        world.add_patterns()
    if "container" in features:
        os.makedirs(f"/mnt/container-{name}", exist_ok=True)
        world.add_container(f"/mnt/container-{name}")
    if "unix" in features and kind in LOCAL and not world.container:  # where the user is root
        world.add_unix_modes()
    return world


def put_in_force(node, worlds):
    """The world of each index has the projects P and Q of that index."""
    projects = {}
    for index, world in enumerate(worlds):
        projects[f"P{index}"] = {"roots": world.absolute(world.own), "filesystem_policy": world.rules,
                                 "members": {"users": [USER]}, "view": world.views, "mode": world.mode,
                                 "match": {"slurm_accounts": [f"p{index}"], "cgroups": [f"/disputed-{index}/p*"]}}
        projects[f"Q{index}"] = {"roots": world.absolute(world.foreign),
                                 "match": {"cgroups": [f"/disputed-{index}/*q"]},
                                 "filesystem_policy": {"deny": world.absolute(world.withheld),
                                                       "except": world.absolute(world.not_withheld)},
                                 "shares": [{"path": path, "with": [f"P{index}"]}
                                            for path in world.absolute(world.shares)]}
    partitioned = [path for each in worlds for path in each.absolute(each.partitions)]
    return node.use(projects, {"partitioned": partitioned, "guard": ["/pods"]})


def cgroup_of_kind(kind, index):
    """For a subject of the world with that index which is not bound. A hosted one must be root."""
    if kind in ("outer", "hosted"):
        job, stepd, task = steps.new_step()
        assert steps.bind(stepd, job, account=f"P{index}", is_extern=True)["project"] == f"P{index}"
        return task if kind == "hosted" and index % 2 else stepd
    cgroup = {"free": "/free", "guarded": "/pods/unmatched", "broken": f"/disputed-{index}/pq"}[kind]
    os.makedirs(f"{CGROUPS}{cgroup}", exist_ok=True)
    return cgroup


class Workload(namedtuple("Workload", "pid cgroup policies")):
    def run(self, action, before=lambda: None, user=USER):
        """As one of its processes. `before` runs unconfined, but with its mounts."""
        def inside():
            with open(f"/proc/{self.pid}/ns/mnt") as space:
                checked(libc.setns(space.fileno(), NEW_MOUNTS))
            before()
            become(self.cgroup, user)
            return action()

        return child(inside, user=None)


@contextlib.contextmanager
def workload(world, project):
    """In a job if the world has grants, and under a launcher for each of its sandboxes."""
    files = [f"/etc/{project}-{level}.yaml" for level in range(len(world.sandboxes))]
    for file, rules in zip(files, world.sandboxes):
        Path(file).write_text(json.dumps({"filesystem_policy": rules}))
    command, cgroup = [], None
    for flags in [["--policy", file] for file in files] or [[]] * world.has_mounts:
        layers = "bpf,mounts" if world.has_mounts and not command else "bpf"
        command += [BULKHEAD, "run", "--layers", layers, *flags, "--project", project, "--"]
    if world.grants:
        job, stepd, cgroup = steps.new_step()
        assert steps.bind(stepd, job, account=project, **world.grants)["project"] == project
    elif not command:
        cgroup = new_cgroup(project=project)
    with subprocess.Popen([*command, "sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          preexec_fn=lambda: become(cgroup), cwd="/") as process:
        assert process.stdout.readline() == b"\n", vars(world)
        yield Workload(process.pid, read(f"/proc/{process.pid}/cgroup").split("0::")[1].strip(), files)
