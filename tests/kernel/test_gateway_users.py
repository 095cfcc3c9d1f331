"""What the gateway serves to the users of its machine when it has no token."""

import io
import itertools
import json
import os
import random
import socket
import struct
import time
import zipfile

import pytest

import filesystems
from gateway_client import Gateway, begin, fetch, finish
from harness import (BULKHEAD, CGROUPS, USER, WORK, bulkhead, child, eventually, new_cgroup, outcome, read, sh,
                     succeeds, write)

VOLUME = WORK / "users"
TCP, UNIX = "127.0.0.1:9467", "unix:/run/test-gateway-users/socket"
UNIT = "/system.slice/bulkhead-gateway.service"
GATEWAY, BACKEND, STRANGER = 3000, 3001, 3002
SANDBOX, EXTRA = 2000, 2001  # the user database has that user in that group
READERS = 3003  # only the gateway is in this group


@pytest.fixture(scope="module")
def served(node):
    sh(f"""mkdir -p {VOLUME}/p {VOLUME}/q {VOLUME}/p/nfs; mkdir -m 777 /run/test-gateway-users
        cd {VOLUME}; echo p > p/file; echo q > q/file; truncate -s 4M q/large
        mount -o noac {filesystems.export("users")} p/nfs""")
    agent = node.use({"P": {"roots": [VOLUME / "p"], "members": {"users": [USER], "groups": ["extra"]},
                            "filesystem_policy": {"sockets": [UNIX[5:]]}},
                      "Q": {"roots": [VOLUME / "q"]}})
    # The agent knows the gateway by its unit's cgroup, so that its user need not be a backend.
    os.makedirs(f"{CGROUPS}{UNIT}")
    gateway = Gateway([BULKHEAD, "gateway", "--root", VOLUME, "--config", agent.config, "--listen", TCP, "--listen",
                       UNIX], WORK / "users-refusals", user=GATEWAY, group=GATEWAY, extra_groups=[READERS, EXTRA])
    write(f"{CGROUPS}{UNIT}/cgroup.procs", str(gateway.process.pid))
    yield agent
    gateway.stop()
    sh(f"umount -l {VOLUME}/p/nfs")


def as_user(user, action, groups=(), cgroup=None, group=None):
    def switched():
        os.setgroups(groups)
        os.setresgid(*[group or user] * 3)
        os.setresuid(user, user, user)
        return action()

    return child(switched, cgroup, None)


def ask(address, path, project="P", route="/files/read"):
    answer = fetch(address, f"{route}?path={path}&project_id={project}")
    return "ok" if answer.status < 300 else (answer.status, answer.json()["error"])


def make(path, mode, group=READERS, is_directory=False):
    path.mkdir() if is_directory else path.write_text("data")
    os.chown(path, 0, group)
    path.chmod(mode)


@pytest.mark.parametrize("address", [TCP, UNIX])
def test_a_user_names_only_projects_of_which_it_is_a_member(served, address):
    def both():
        return [ask(address, "/p/file"), ask(address, "/q/file", "Q")]

    refused = (403, "not_a_member")
    assert as_user(0, both) == as_user(GATEWAY, both) == ["ok", "ok"]
    assert as_user(USER, both) == as_user(SANDBOX, both, [EXTRA]) == ["ok", refused]
    assert as_user(STRANGER, both) == [refused, refused]
    for route in "/files/list", "/files/tree", "/files/archive", "/files/raw", "/v1/authorize":
        assert as_user(USER, lambda: ask(address, "/q", "Q", route)) == refused
    owners = [as_user(user, lambda: fetch(address, "/p/P/raw/q/file").json()["path_project"]) for user in (0, USER)]
    assert owners == ["Q", None]


def ask_agent_about(cgroup):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("/run/bulkhead/agent.sock")
        request = {"type": "caller", "protocol": 2, "cgroup": os.stat(f"{CGROUPS}{cgroup}").st_ino, "socket": -1}
        connection.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(connection.makefile().readline()).get("project")


def test_only_root_and_the_gateway_learn_a_workloads_rules(served):
    p = new_cgroup(project="P")
    askers = [(0, None), (GATEWAY, UNIT), (GATEWAY, None), (USER, None)]
    assert [as_user(user, lambda: ask_agent_about(p), cgroup=cgroup) for user, cgroup in askers] == [
        "P", "P", None, None]


def test_a_gateway_that_the_agent_does_not_know_serves_nobody(served):
    other = Gateway([BULKHEAD, "gateway", "--root", VOLUME, "--config", served.config, "--listen", "127.0.0.1:0"],
                    WORK / "other-refusals", user=STRANGER, group=STRANGER)
    refusal, health = (fetch(other.address, target) for target in ("/p/Q/raw/q/file", "/healthz"))
    said = other.stop()
    assert (refusal.status, health.status, fetch(TCP, "/healthz").status) == (503, 503, 200)
    for message in refusal.json()["detail"], health.body.decode(), said:
        assert f"backends: {{users: [{STRANGER}]}}" in message


def test_a_backend_names_any_project_for_as_long_as_it_is_one(served):
    def set_backends(*users):
        write(served.config / ".new", json.dumps({"version": 1, "backends": {"users": users}}))
        os.rename(served.config / ".new", served.config / "agent.yaml")
        expected = "ok" if users else (403, "not_a_member")
        eventually(lambda: as_user(BACKEND, lambda: ask(TCP, "/q/file", "Q")) == expected)
        eventually(lambda: as_user(BACKEND, lambda: ask_agent_about(p)) == ("P" if users else None))

    def download(meanwhile):
        os.seteuid(BACKEND)
        with begin(UNIX, "/p/Q/raw/q/large") as response:
            os.seteuid(0)
            meanwhile()
            return response.status, finish(response)[1]

    p = new_cgroup(project="P")
    assert as_user(BACKEND, lambda: ask(TCP, "/q/file", "Q")) == (403, "not_a_member")
    set_backends(BACKEND)
    make(VOLUME / "q/gateways", 0o640)
    assert as_user(BACKEND, lambda: ask(TCP, "/q/gateways", "Q")) == (403, "permission_denied")
    assert child(lambda: [download(lambda: None), download(set_backends)], user=None) == [(200, True), (200, False)]


def test_a_download_follows_its_cgroup_into_a_project(served):
    def download(cgroup, project):
        write(f"{CGROUPS}{cgroup}/cgroup.procs", "0")
        with begin(UNIX, "/p/Q/raw/q/large") as response:
            write(f"{CGROUPS}/cgroup.procs", "0")
            if project:
                succeeds(bulkhead("bind", "--project", project, cgroup))
            time.sleep(1)  # for which the gateway trusts what it knows of a caller
            return finish(response)[1]

    cgroup = new_cgroup()
    assert child(lambda: [download(cgroup, None), download(cgroup, "P")], user=None) == [True, False]


@pytest.mark.parametrize("address", [TCP, UNIX])
@pytest.mark.parametrize("is_confined", [False, True])
def test_the_gateways_groups_are_not_the_callers(served, address, is_confined):
    top = VOLUME / f"p/groups-{address == TCP}-{is_confined}"
    make(top, 0o755, is_directory=True)
    make(top / "closed", 0o750, is_directory=True)
    for name, mode in ("open", 0o644), ("gateways", 0o640), ("closed/open", 0o644):
        make(top / name, mode)
    (top / "closed/link").symlink_to("../open")
    (top / "link").symlink_to("closed/open")
    path, cgroup = f"/p/{top.name}", new_cgroup(project="P") if is_confined else None

    def look():
        return ([ask(address, f"{path}/{name}") for name in ("gateways", "closed/open", "closed/link", "link")]
                + [ask(address, f"{path}/closed", route=f"/files/{route}") for route in ("list", "tree", "archive")]
                + [ask(address, f"{path}/{name}", route="/v1/authorize") for name in ("gateways", "closed/missing")])

    assert set(as_user(USER, look, cgroup=cgroup)) == {(403, "permission_denied")}
    assert set(as_user(0, look)) == {"ok"}
    tree, archive = (as_user(USER, lambda: fetch(address, f"/files/{route}?path={path}&project_id=P"), cgroup=cgroup)
                     for route in ("tree", "archive"))
    assert [each.get("entries") for each in tree.json()["entries"]] == [None] * 4
    assert zipfile.ZipFile(io.BytesIO(archive.body)).namelist() == [
        f"{top.name}/", f"{top.name}/open", f"{top.name}.omitted.txt"]


@pytest.mark.parametrize("address", [TCP, UNIX])
def test_a_workload_has_only_the_groups_of_its_processes(served, address):
    make(VOLUME / "p/extra", 0o640, EXTRA)
    answers = [as_user(user, lambda: ask(address, "/p/extra"), groups, new_cgroup(project="P"))
               for user, groups in [(SANDBOX, [EXTRA]), (STRANGER, [EXTRA]), (SANDBOX, [])]]
    assert answers == ["ok", "ok", (403, "permission_denied")]


def test_an_archive_opens_nothing_more_in_a_directory_that_is_closed_meanwhile(served):
    top = VOLUME / "p/closing"
    make(top, 0o755, is_directory=True)
    (top / "large").write_bytes(os.urandom(1 << 20))
    make(top / "later", 0o644)

    def download(mode):
        os.seteuid(USER)
        with begin(UNIX, "/files/archive?path=/p/closing&project_id=P") as response:
            os.seteuid(0)
            start = response.read(100)
            top.chmod(mode)
            return zipfile.ZipFile(io.BytesIO(start + response.read())).namelist()[-1]

    assert child(lambda: [download(0o755), download(0o750)], user=None) == ["closing/later", "closing.omitted.txt"]


def draw_rights(draw, path):
    """A mode, and often an ACL. The gateway can always read it."""
    owner = draw.choice([USER, GATEWAY, STRANGER])
    os.chown(path, owner, draw.choice([EXTRA, READERS]))
    mode = [5 if owner == GATEWAY else draw.choice([0, 1, 4, 5, 5]), *draw.choices([0, 1, 4, 5, 5], k=2)]
    if owner == GATEWAY and draw.random() < 0.7:
        return path.chmod(mode[0] << 6 | mode[1] << 3 | mode[2])
    users, groups = ([(USER, draw.choice([0, 1, 4, 5]))] * draw.randint(0, 1) for _ in range(2))
    mask = draw.choice([0, 1, 4, 5]) if owner == GATEWAY else 5
    entries = [(1, mode[0], 0), *((2, rights, id) for id, rights in [*users, (GATEWAY, 5)]), (4, mode[1], 0),
               *((8, rights, id) for id, rights in groups), (0x10, mask, 0), (0x20, mode[2], 0)]
    os.setxattr(path, "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries))


@pytest.mark.parametrize("kind", ["local", "nfs"])
def test_modes_and_acls_hold_as_in_the_kernel(served, kind):
    made, seen = (VOLUME / "p", "/p") if kind == "local" else (filesystems.EXPORT / "users", "/p/nfs")
    draw, names = random.Random(1), [f"rights-{number}" for number in range(25)]
    for name in names:
        (made / name).mkdir()
        (made / name / "file").write_text("data")
        draw_rights(draw, made / name / "file")
        draw_rights(draw, made / name)

    def list_with_sizes(path):
        return [os.stat(f"{path}/{name}") for name in os.listdir(path)]

    def compare():
        return [(name, outcome(action, f"{VOLUME}{seen}/{name}{file}"), ask(UNIX, f"{seen}/{name}{file}", route=route))
                for name, (action, file, route) in itertools.product(names, [(read, "/file", "/files/read"),
                                                                             (list_with_sizes, "", "/files/list")])]

    for group in USER, EXTRA:  # the NFS server takes the other groups from its own user database
        answers = as_user(USER, compare, [USER], group=group)
        assert {each[1:] for each in answers} == {("ok", "ok"), ("EACCES", (403, "permission_denied"))}, answers


def test_a_download_breaks_when_another_machine_moves_its_file(served):
    on_server = filesystems.EXPORT / "users"
    (on_server / "work").mkdir()
    (on_server / "work/large").write_bytes(bytes(2 << 20))

    def download(meanwhile):
        with begin(UNIX, "/p/P/raw/p/nfs/work/large") as response:
            meanwhile()
            return finish(response)[1]

    assert download(lambda: None)
    assert not download(lambda: (on_server / "work").rename(on_server / "moved"))
