"""The `containers` preset: whatever a workload mounts where, each file keeps the rights that it has outside."""

import functools
import json
import os
import socket
import subprocess

import pytest

import boxes
from calls import PYTHON
from harness import (BULKHEAD, CGROUPS, LINUX, NEW_MOUNTS, NEW_USER, USER, WORK, attempt, become, bulkhead, checked,
                     child, libc, new_cgroup, outcome, read, sh, start_child, succeeds, syscall, write, write_config)
from test_cache import CLOSED, READ_ONLY, across, uses_of

TOP = WORK / "boxes"
P, Q, TOOLS, OTHER = (TOP / name for name in ("p", "q", "tools", "other"))
POINT = P / "point"
RULES = {"include": ["system", "containers"], "read_only": [TOOLS], "deny": [P / "denied", f"{P}/**/*.key"],
         "no_execute": [P / "uploads"]}
PROJECTS = {"P": {"roots": [P], "members": {"users": [USER]}, "filesystem_policy": RULES},
            "Q": {"roots": [Q, WORK / "boxes-q"]},
            "plain": {"members": {"users": [USER]},
                      "filesystem_policy": {"read_write": ["/proc", TOP / "plain"], "sockets": [TOP / "socket"]}}}
# What reading and then writing its file gives. Those named `mounted` have no rule in their own filesystem.
PLACES = {P / "mounted": "ok ok", P / "dataset": "ok ok", P / "denied": "EACCES EACCES",
          TOOLS: "ok EACCES", TOOLS / "mounted": "ok EACCES",
          OTHER: "EACCES EACCES", OTHER / "mounted": "EACCES EACCES"}


@pytest.fixture(scope="module")
def agent(node):
    sh(f"""mkdir -p {POINT} {P}/uploads {P}/dataset {TOP}-q/dataset {OTHER}/store {TOP}/plain/point
        cd {TOP}; modprobe fuse
        chmod 666 /dev/fuse
        for each in p/mounted tools/mounted other/mounted other/store; do mkdir -p $each; mount -t tmpfs fs $each; done
        mkdir other/store/data; for project in {TOP}-q p; do mount --bind other/store/data $project/dataset; done
        for each in {' '.join(map(str, PLACES))} p q; do mkdir -p $each; printf data > $each/file; done
        touch p/mounted/a.key; cp /bin/true p/uploads; chown -R {USER}:{USER} .""")
    return node.use(PROJECTS)


@pytest.fixture
def p(agent):
    yield new_cgroup(project="P")
    agent.denials()


def use(directory):
    return f"{outcome(read, directory / 'file')} {outcome(write, directory / 'file', 'data')}"


def inside(cgroup, action, **options):
    return child(lambda: (boxes.enter(), action())[1], cgroup, **options)


@pytest.mark.parametrize("way", boxes.WAYS)
def test_no_mount_changes_a_right(p, way):
    def through_mount(place):
        way(place, POINT)
        return use(POINT), outcome(os.utime, POINT / "file")

    for place, expected in PLACES.items():
        before = os.stat(place / "file").st_mtime_ns
        assert child(lambda: use(place), p) == expected
        assert inside(p, lambda: through_mount(place)) == (expected, expected.split()[1]), place
        assert (os.stat(place / "file").st_mtime_ns == before) == expected.endswith("EACCES")
        assert inside(None, lambda: through_mount(place)) == ("ok ok", "ok")


def test_a_bind_hides_no_owner_and_no_pattern(p):
    def act():
        boxes.bind(TOP, POINT)
        boxes.bind(P / "mounted", OTHER)
        boxes.bind(Q, TOOLS)
        return [outcome(read, path) for path in (POINT / "q/file", TOOLS / "file", OTHER / "a.key")] + [
            outcome(boxes.bind, f"{TOP}-q/dataset", POINT), outcome(os.rename, OTHER / "a.key", OTHER / "a")]

    assert inside(p, act) == ["ENOENT", "ENOENT", "EACCES", "ENOENT", "EACCES"]
    assert (P / "mounted/a.key").exists()
    assert inside(None, act) == ["ok"] * 5
    os.rename(P / "mounted/a", P / "mounted/a.key")


def test_the_filesystems_that_it_makes_are_its_own(p):
    def act():
        boxes.enter(boxes.NEW_PIDS)

        def in_new_pids():
            boxes.mount("tmpfs", OTHER, "tmpfs")
            for kind in "proc", "devpts":
                os.mkdir(OTHER / kind)
                boxes.mount(kind, OTHER / kind, kind, options="ptmxmode=666" if kind == "devpts" else None)
            return [outcome(write, OTHER / "new"), outcome(write, OTHER / "proc/self/comm"),
                    outcome(os.open, OTHER / "devpts/ptmx", os.O_RDWR)]

        return child(in_new_pids, user=None)

    assert child(act, p) == ["ok"] * 3
    assert not (OTHER / "new").exists()


def test_its_own_proc_gives_root_none_of_the_nodes_settings(p):
    def act():
        checked(libc.unshare(NEW_USER | NEW_MOUNTS | boxes.NEW_PIDS))
        return child(lambda: (boxes.mount("proc", POINT, "proc"),
                              outcome(write, POINT / "sys/vm/swappiness", "59"))[1], user=None)

    assert child(act, p, 0) == "EACCES" and read("/proc/sys/vm/swappiness") != "59\n"
    assert child(act, None, 0) == "ok"


def test_its_own_sysfs_is_read_only(p):
    def act():
        boxes.enter()
        checked(libc.unshare(boxes.NEW_NETWORK))  # now that it has a root, who then owns its files
        boxes.mount("sysfs", POINT, "sysfs")
        alias = POINT / "class/net/lo/ifalias"
        return outcome(os.listdir, POINT / "firmware"), outcome(write, alias, "new"), read(alias).strip()

    assert child(act, p) == ("ok", "EACCES", "")
    assert child(act) == ("ok", "ok", "new")


def test_why_knows_that_its_own_sysfs_is_read_only(p):
    box = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", f"mount -nt sysfs s {POINT}; echo; read line"]
    with subprocess.Popen(box, stdin=-1, stdout=-1, preexec_fn=lambda: become(p)) as process:
        process.stdout.readline()
        answers = [bulkhead("why", "--json", "--pid", process.pid, access, POINT / "class/net/lo/ifalias")
                   for access in ("read", "write")]
    assert [json.loads(each.stdout)["reason"] for each in answers] == [None, "escape"]


@pytest.mark.parametrize("interface", ["mount", "fsconfig"])
def test_a_kernel_overlay_is_refused_before_it_writes(p, interface):
    layers = P / f"layers-{interface}"
    sh(f"install -d -o {USER} -g {USER} {layers} {layers}/upper {layers}/work")
    options = {"lowerdir": P / "denied", "upperdir": layers / "upper", "workdir": layers / "work"}

    def overlay():
        if interface == "mount":
            return boxes.mount("overlay", POINT, "overlay", 0, ",".join(f"{k}={v}" for k, v in options.items()))
        context = syscall(430, b"overlay", 0)
        for key, value in options.items():
            syscall(431, context, 1, key.encode(), bytes(value), 0)
        syscall(431, context, 6, 0, 0, 0)

    assert inside(p, lambda: outcome(overlay)) == "EPERM"
    assert os.listdir(layers / "work") == []
    assert inside(None, lambda: outcome(overlay)) == "ok"


def test_a_fuse_server_reads_as_the_workload(p):
    def through_fuse(place):
        with subprocess.Popen(["bindfs", "-f", "--no-allow-other", place, POINT]) as server:
            while not os.path.ismount(POINT):
                assert server.poll() is None
            result = use(POINT)
            libc.umount2(bytes(POINT), 2)
            server.kill()
        return result

    assert [inside(p, lambda: through_fuse(place)) for place in (P / "mounted", TOOLS)] == ["ok ok", "ok EACCES"]
    assert inside(None, lambda: through_fuse(TOOLS)) == "ok ok"


def test_only_its_own_filesystem_can_be_idmapped(p):
    def act(source):
        boxes.mount("tmpfs", OTHER / "mounted", "tmpfs")
        write(OTHER / "mounted/file")
        with subprocess.Popen(["unshare", "-Ur", "sh", "-c", "echo; read x"], stdin=-1, stdout=-1) as holder:
            holder.stdout.readline()
            tree = boxes.copy_of(source)
            mapped = outcome(boxes.set_attributes, tree, 0x100000, 0, os.open(f"/proc/{holder.pid}/ns/user", 0))
        boxes.attach(tree, POINT)
        return mapped, use(POINT)

    has_idmapped_tmpfs = LINUX >= (6, 3)
    assert inside(p, lambda: act(TOOLS / "mounted")) == ("EPERM" if has_idmapped_tmpfs else "EINVAL", "ok EACCES")
    assert inside(p, lambda: act(OTHER / "mounted")) == ("ok" if has_idmapped_tmpfs else "EINVAL", "ok ok")


def test_it_cannot_mount_in_the_nodes_namespace(p):
    assert attempt(p, boxes.bind, OTHER, POINT, user=None) == "EPERM"
    assert not os.path.ismount(POINT)


def test_its_mounts_give_nothing_to_a_workload_that_is_sent_one(agent, p):
    point = TOP / "plain/point"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(TOP / "socket"))
        os.chmod(TOP / "socket", 0o777)
        server.listen()

        def send():
            boxes.enter()
            boxes.bind(OTHER / "mounted", point)
            for _ in "confined", "not":
                connection = server.accept()[0]
                socket.send_fds(connection, [b"."], [os.open(point, os.O_PATH)])
                connection.recv(1)

        def receive():
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(TOP / "socket"))
                directory = socket.recv_fds(client, 1, 1)[1][0]
                return outcome(lambda: os.open("file", os.O_RDONLY, dir_fd=directory))

        finish = start_child(send, p)
        assert child(receive, new_cgroup(project="plain")) == "EACCES"
        assert child(receive) == "ok"
        finish()


def test_a_mount_gives_nothing_once_the_preset_is_gone(agent, p):
    (mounted, tell), (reloaded, go) = os.pipe(), os.pipe()

    def act():
        boxes.enter()
        boxes.bind(OTHER / "mounted", POINT)
        os.write(tell, b".")
        os.read(reloaded, 1)
        return use(POINT), outcome(boxes.bind, TOOLS, POINT)

    finish = start_child(act, p)
    os.read(mounted, 1)
    try:
        write_config(agent.config, {"P": {**PROJECTS["P"], "filesystem_policy": {**RULES, "include": ["system"]}}})
        succeeds(bulkhead("reload"))
        os.write(go, b".")
        assert finish() == ("EACCES EACCES", "EPERM")
    finally:
        write_config(agent.config, PROJECTS)
        succeeds(bulkhead("reload"))


def bubblewrap(*binds):
    system = [word for name in "usr bin lib lib64 etc".split() for word in ("--ro-bind-try", f"/{name}", f"/{name}")]
    return ["bwrap", "--unshare-all", *system, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp",
            *[word for source, target in binds for word in ("--bind", str(source), target)]]


BOX = bubblewrap((P, "/work"), (TOOLS / "mounted", "/work/point"), (OTHER / "mounted", "/work/uploads"), (TOP, "/top"))


@pytest.mark.core
@pytest.mark.parametrize("flags", [[], ["--private", "/var/tmp"]])
def test_bubblewrap(agent, flags):
    calls = ["open('/work/made', 'w')", "open('/work/point/file')", "open('/tmp/own', 'w')", "os.openpty()",
             "open('/work/point/file', 'a')", "open('/work/uploads/file')", "open('/top/q/file')"]
    confined = bulkhead("run", "--project", "P", *flags, "--", *BOX, *PYTHON, *calls, user=USER)
    assert succeeds(confined).split() == ["ok"] * 4 + ["EACCES", "EACCES", "ENOENT"]
    os.unlink(P / "made")
    assert succeeds(bulkhead(*BOX[1:], *PYTHON, *calls, user=USER, program="bwrap")).split() == ["ok"] * 7
    denials = [each for each in agent.denials() if each["path"].endswith("/file")]
    assert [(each["path"], each["node_path"]) for each in denials] == [
        ("/work/point/file", f"{TOOLS}/mounted/file"), ("/work/uploads/file", f"{OTHER}/mounted/file"),
        ("/top/q/file", f"{Q}/file")]
    why = json.loads(bulkhead("why", "--json", "--denial", denials[1]["id"]).stdout)
    assert why["node_path"] == f"{OTHER}/mounted/file" and f" {OTHER}/mounted/file" in why["remedy"]


def test_why_and_authorize_go_by_the_path_on_the_node(agent, p):
    script = f"""for path in /work/file /work/uploads/file /tmp; do {BULKHEAD} authorize -- $path > /dev/null; echo $?
        done; read line"""
    box = [*BOX, "--ro-bind", "/run/bulkhead", "/run/bulkhead", "sh", "-c", script]
    with subprocess.Popen(box, stdin=-1, stdout=-1, text=True, preexec_fn=lambda: become(p)) as process:
        assert [process.stdout.readline() for _ in range(3)] == ["0\n", "1\n", "1\n"]
        shell = max(map(int, read(f"{CGROUPS}{p}/cgroup.procs").split()))
        answers = [json.loads(bulkhead("why", "--json", "--pid", shell, "write", path).stdout)
                   for path in ("/work/file", "/work/point/file", "/work/uploads/file", "/top/q/file", "/tmp/new")]
    assert [(each["reason"], each["node_path"]) for each in answers] == [
        (None, f"{P}/file"), ("read_only", f"{TOOLS}/mounted/file"), ("undeclared", f"{OTHER}/mounted/file"),
        ("cross_project", f"{Q}/file"), (None, None)]


def test_every_rule_set_must_have_the_preset(agent):
    def mounts(*flags):
        result = bulkhead("run", *flags, "--", *bubblewrap(), "true", user=USER)
        return result.returncode == 0, "no container can start" in result.stderr

    own = ["--include", "containers", "--rw", TOP / "plain"]
    assert mounts(*own) == (True, False)
    assert mounts("--project", "plain", *own) == (False, True)
    assert mounts("--project", "P", "--rw", "/proc") == (False, False)
    assert mounts("--rw", "/proc", "--", BULKHEAD, "run", *own) == (False, True)
    assert mounts(*own, "--", BULKHEAD, "run", *own) == (True, False)


def test_a_sandbox_inside_a_container_narrows_its_filesystems(agent):
    inner = [BULKHEAD, "run", "--include", "containers", "--ro", "/work", "--"]
    box = [*BOX, "--ro-bind", "/run/bulkhead", "/run/bulkhead"]
    results = [succeeds(bulkhead("run", "--project", "P", "--", *box, *launcher, *PYTHON, "open('/work/file')",
                                 "open('/tmp/own', 'w')", user=USER)).split() for launcher in (inner, [])]
    assert results == [["ok", "EACCES"], ["ok", "ok"]]


def test_a_move_of_the_mount_that_a_containers_copy_shows_ends_what_was_cached(agent, p):
    sh(f"mkdir {TOOLS}/roving {OTHER}/roving; mount -t tmpfs -o mode=777 roving {TOOLS}/roving")
    agent.settle()
    probe = uses_of(TOOLS / "roving/inner")
    enter = functools.cache(boxes.enter)
    agent.process.send_signal(19)  # a new generation would outdate the cache too
    verdicts = across(p, lambda: (enter(), probe())[1], lambda _: sh(f"mount --move {TOOLS}/roving {OTHER}/roving"))
    agent.process.send_signal(18)
    sh(f"umount {OTHER}/roving")
    assert verdicts == (READ_ONLY, CLOSED)
