import io
import json
import os
import socket
import threading
import zipfile

import pytest

from gateway_client import fetch

MISMATCH = {"error": "project_mismatch", "path_project": "Q", "caller_project": "P"}
ROUTES = ["/files/list?path={}", "/files/tree?root={}", "/files/archive?path={}", "/files/read?path={}/file",
          "/files/raw?path={}/file", "/p/P/raw{}/file", "/v1/authorize?path={}/file"]
TO_Q = ["/sessions/q1", "/sessions/p1/../q1", "/sessions/p1/%2e%2e%2fq1", "/%73essions//./q%31", "/sessions/p1/link",
        "/sessions/p1/absolute", "/sessions/q1/missing", "/sessions/q1/back"]


def contents(answer):
    archive = zipfile.ZipFile(io.BytesIO(answer.body))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("prefix", ["", "/api"])
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_serves_the_project_and_no_other(gateway, sh, volume, prefix, route):
    sh(f"cd {volume}/sessions; ln -s ../q1 p1/link; ln -s $PWD/q1 p1/absolute; ln -s ../p1 q1/back")
    target = prefix + route
    assert gateway.get(target.format("/sessions/p1")).status in (200, 204)
    assert gateway.get(target.format("/sessions/q1").replace("/p/P", "/p/Q"), "Q").status in (200, 204)
    for path in TO_Q:
        answer = gateway.get(target.format(path))
        assert (answer.status, answer.json()) == (403, MISMATCH), path
    name = "raw" if "/raw" in route else route.split("?")[0].split("/")[-1]
    assert {(each["caller_project"], each["route"], each["refusal_reason"]) for each in gateway.refusals()} == {
        ("P", name, "project_mismatch")}
    assert gateway.refusals()[0]["requested_path"].startswith("/sessions/q1")
    assert (f'cross_project_access_denied_total{{route="{name}",reason="project_mismatch"}} {len(TO_Q)}\n'
            in gateway.get("/metrics").body.decode())


@pytest.mark.parametrize("target, project, status, error", [
    ("/files/read?path=/sessions/p1/file", None, 403, "no_project"),
    ("/files/read?path=/sessions/p1/file&project_id=", None, 403, "no_project"),
    ("/files/read?path=/sessions/p1/file", "R", 403, "unknown_project"),
    ("/files/read?path=/sessions/q1/file&project_id=Q", "P", 403, "conflicting_projects"),
    ("/p/Q/raw/sessions/q1/file", "P", 403, "conflicting_projects"),
    ("/files/read?path=/sessions/q1/file&project_id=P&project_id=Q", None, 400, "bad_request"),
    ("/files/read?path=/sessions/new/file", "P", 403, "project_mismatch"),
    ("/files/read?path=/unlisted/file", "P", 403, "undeclared"),
    ("/files/read?path=/../config/agent.yaml", "P", 403, "outside_root"),
    ("/files/read?path=/sessions/p1/etc/passwd", "P", 403, "outside_root"),
    ("/files/read?path=/sessions/p1/file%00x", "P", 400, "bad_path"),
    ("/files/read?path=/sessions/p1/missing", "P", 404, "not_found"),
    ("/files/read?path=/sessions/p1/pipe", "P", 400, "not_a_file"),
    ("/files/list?path=/sessions/p1/file", "P", 400, "not_a_directory"),
    ("/files/read", "P", 400, "bad_request"),
    ("/v1/authorize?path=/shared/file&access=write", "P", 403, "read_only"),
    ("/v1/authorize?path=/sessions/p1/sub/../file", "P", 403, "dot_segment"),
    ("/v1/authorize?bucket=bucket&key=p10/x", "P", 403, "project_mismatch"),
    ("/v1/authorize?key=s3://bucket/p1/../p10/x", "P", 403, "project_mismatch"),
    ("/v1/authorize?bucket=bucket&key=p1", "P", 403, "project_mismatch")])
def test_refusals(gateway, sh, volume, target, project, status, error):
    sh(f"cd {volume}/sessions/p1; ln -s /etc etc; mkfifo pipe")
    answer = gateway.get(target, project)
    assert (answer.status, answer.json()["error"]) == (status, error)


def test_what_a_project_may_use(gateway, sh, volume):
    sh(f"cd {volume}/sessions/p1; ln -s sub/file inside; echo plus > 'a+b c'")
    for target, body in {"/files/read?path=/shared/file&project_id=P": b"common\n",
                         "/p/P/raw/sessions/p1/inside": b"deep\n",
                         "/p/P/raw/sessions/p1/a+b%20c": b"plus\n",
                         "/v1/authorize?bucket=bucket&key=p1/x&project_id=P": b"",
                         "/v1/authorize?path=/sessions/p1/new&access=write&project_id=P": b""}.items():
        assert gateway.get(target, None).body == body, target


def test_trees_and_archives_hold_only_what_the_project_may_read(gateway, sh, top, volume):
    sh(f"""cd {volume}/sessions/p1; ln -s ../q1 link; ln -s ../q1/file sub/link; mkdir hidden; echo SECRET > hidden/file
        echo x > 'é "x"'; echo y > '..\\y'
        sed -i 's|read_only|deny: [{volume}/sessions/p1/hidden], &|' {top}/config/projects/P.yaml""")
    assert [each["name"] for each in gateway.get("/files/list?path=/sessions").json()["entries"]] == ["p1"]
    tree = gateway.get("/files/tree?root=/sessions/p1/").json()["entries"]
    assert [(each["name"], each["type"]) for each in tree] == [
        ("..\\y", "file"), ("file", "file"), ("link", "symlink"), ("sub", "directory"), ('é "x"', "file")]
    assert [each["path"] for each in tree[3]["entries"]] == ["/sessions/p1/sub/file", "/sessions/p1/sub/link"]
    assert contents(gateway.get("/files/archive?path=/sessions")) == {
        "sessions/": b"", "sessions/p1/": b"", "sessions/p1/.._y": b"y\n", "sessions/p1/file": b"ours\n",
        "sessions/p1/sub/": b"", "sessions/p1/sub/file": b"deep\n", 'sessions/p1/é "x"': b"x\n"}


@pytest.mark.parametrize("route", ["list", "tree", "archive"])
@pytest.mark.parametrize("file, grant", [("unlisted/file", "rule"), ("sessions/q1/file", "share")])
def test_a_grant_beneath_a_file_opens_it_to_no_route(gateway, bulkhead, top, volume, route, file, grant):
    def allow(path):
        words = ["share", "Q", path, "--with", "P"] if grant == "share" else ["apply", "-"]
        project = {"name": "P", "filesystem_policy": {"read_only": [str(path)]}}
        result = bulkhead("project", words[0], "--config", top / "config", *words[1:], input=json.dumps(project))
        assert result.returncode == 0, result.stderr

    allow(volume / file / "beneath")
    directory = os.path.dirname(file)
    for path in file, directory:
        refusal = gateway.get(f"/files/read?path=/{path}")
        assert refusal.status == 403 and gateway.get(f"/files/{route}?path=/{path}")[:2] == refusal[:2]
    allow(volume / file)
    assert contents(gateway.get(f"/files/archive?path=/{file}")) == {"file": b"SECRET\n"}
    assert gateway.get(f"/files/{route}?path=/{directory}").status == 200


def test_an_archive_has_the_rest_and_names_what_it_cannot_read(gateway, sh, volume):
    sh(f"cd {volume}/sessions/p1; mkdir closed; touch closed/file 'a\nb'; chmod 0 closed 'a\nb'")
    found = contents(gateway.get("/files/archive?path=/sessions/p1"))
    sh(f"chmod 700 {volume}/sessions/p1/closed")
    assert found == {"p1/": b"", "p1/file": b"ours\n", "p1/sub/": b"", "p1/sub/file": b"deep\n",
                     "p1.omitted.txt": b'"p1/a\\nb": Permission denied\np1/closed: Permission denied\n'}
    log = gateway.stop()
    assert f'"{volume}/sessions/p1/a\\nb"' in log and f"{volume}/sessions/p1/closed " in log


@pytest.mark.parametrize("levels, name", [(260, "d"), (20, "d" * 250)], ids=["levels", "bytes"])
def test_an_archive_names_what_lies_too_deep(gateway, sh, volume, levels, name):
    sh(f"mkdir -p {volume}/sessions/p1/{'/'.join([name] * levels)}")
    found = contents(gateway.get("/files/archive?path=/sessions/p1"))
    assert found["p1/file"] == b"ours\n" and found["p1.omitted.txt"].startswith(f"p1/{name}/{name}/".encode())


def test_the_log_names_more_unreadable_files_than_an_archive_does(gateway, volume):
    for number in range(1000):
        os.mknod(volume / f"sessions/p1/{number:0100}", 0)
    *named, rest = contents(gateway.get("/files/archive?path=/sessions/p1"))["p1.omitted.txt"].decode().splitlines()
    assert rest.startswith(f"and {1000 - len(named)} more") and gateway.stop().count("out of an archive") == 1000


@pytest.mark.parametrize("route", ROUTES)
def test_a_foreign_host_is_refused(gateway, route):
    target = route.format("/sessions/p1")
    for host in "evil.example", "evil.example:9465", "localhost.evil.example", "127.0.0.1.evil.example", "192.0.2.1":
        answer = gateway.get(target, Host=host)
        assert answer.status == 403 and answer.json()["error"] == "bad_host", host
    for host in gateway.address, "localhost", "LocalHost:8000", "[::1]:9465", "127.0.1.1":
        assert gateway.get(target, Host=host).status in (200, 204), host


def test_a_token_or_a_unix_socket_needs_no_particular_host(start_gateway, top):
    (top / "token").write_text("0123456789abcdef")
    for flags in ["--listen", "127.0.0.1:0", "--token-file", top / "token"], ["--listen", f"unix:{top}/socket"]:
        assert start_gateway(*flags).get("/files/read?path=/sessions/p1/file", Host="files.example",
                                         Authorization="Bearer 0123456789abcdef").body == b"ours\n"


def test_a_symlink_that_is_swapped_in_leads_nowhere(gateway, volume):
    session, done = volume / "sessions/p1", threading.Event()
    os.symlink("../q1", session / "link")

    def swap():
        while not done.is_set():
            for old, new in ("sub", "aside"), ("link", "sub"), ("sub", "link"), ("aside", "sub"):
                os.rename(session / old, session / new)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        answers = [gateway.get("/files/raw?path=/sessions/p1/sub/file") for _ in range(300)]
        archives = [contents(gateway.get("/files/archive?path=/sessions/p1")) for _ in range(50)]
    finally:
        done.set()
        swapper.join()
    assert {answer.body for answer in answers if answer.status == 200} <= {b"deep\n"}
    assert all(b"SECRET\n" not in each.values() for each in archives)


@pytest.mark.parametrize("header, status, body", [
    ("bytes=1-2", 206, b"ur"), ("bytes=3-", 206, b"s\n"), ("bytes=-2", 206, b"s\n"), ("bytes=2-99", 206, b"rs\n"),
    ("bytes=5-", 416, None), ("bytes=-0", 416, None), ("bytes=2-1", 200, b"ours\n"), ("bytes=0-0,2-3", 200, b"ours\n")])
def test_ranges(gateway, header, status, body):
    answer = gateway.get("/files/raw?path=/sessions/p1/file", Range=header)
    assert answer.status == status and body in (None, answer.body)
    assert gateway.get("/files/raw?path=/sessions/p1/file", Range=header, If_Range='"old"').body == b"ours\n"


def test_a_page_gets_an_origin_of_its_own(gateway, sh, volume):
    sh(f"echo '<script></script>' > {volume}/sessions/p1/page.html")
    raw = gateway.get("/p/P/raw/sessions/p1/page.html", method="HEAD")
    assert (raw.body, raw.headers["Content-Type"], raw.headers["Content-Length"]) == (b"", "text/html", "18")
    assert raw.headers["Content-Security-Policy"] == "sandbox allow-scripts"
    assert gateway.get("/files/read?path=/sessions/p1/page.html").headers["Content-Type"].startswith("text/plain")


def test_it_follows_the_config_folder(gateway, bulkhead, top, volume):
    for command, status in ("add-root", 200), ("remove-root", 403):
        assert bulkhead("project", command, "--config", top / "config", "P", volume / "sessions/new").returncode == 0
        assert gateway.get("/files/read?path=/sessions/new/file").status == status
    (top / "config/projects/bad.yaml").write_text("name: [")
    assert gateway.get("/files/read?path=/sessions/p1/file").body == b"ours\n"


def test_a_token_a_header_and_a_unix_socket(start_gateway, bulkhead, top, volume):
    refused = bulkhead("gateway", "--root", volume, "--config", top / "config", "--listen", "0.0.0.0:0")
    assert refused.returncode == 2 and "--token-file" in refused.stderr
    (top / "token").write_text("\ufeff0123456789abcdef\r\n")
    gateway = start_gateway("--listen", f"unix:{top}/socket", "--token-file", top / "token", "--project-header", "Team")
    target, bearer = "/files/read?path=/sessions/p1/file", "Bearer 0123456789abcdef"
    assert gateway.get(target, None, Team="P", Authorization=bearer).body == b"ours\n"
    assert gateway.get(target, "P", Authorization=bearer).json()["error"] == "no_project"
    assert [gateway.get(target, None, Team="P", Authorization=wrong).status
            for wrong in ("", bearer[:-1] + "0")] == [401] * 2


@pytest.mark.parametrize("request_bytes, status", [
    (b"GET / nonsense\r\n\r\n", 400), (b"POST /files/read HTTP/1.0\r\n\r\n", 405),
    (b"GET /healthz HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nGET /", 400),
    (b"GET /" + b"a" * (28 << 10) + b" HTTP/1.1\r\nHost: a\r\n\r\n", 431), (b"GET /" + b"a" * 65_536, 414)],
    ids=["bad version", "post", "body", "large head", "endless line"])
def test_bad_requests(gateway, request_bytes, status):
    host, port = gateway.address.split(":")
    with socket.create_connection((host, port)) as connection:
        connection.sendall(request_bytes)
        assert connection.recv(12) == b"HTTP/1.1 %d" % status
    assert fetch(gateway.address, "/healthz").status == 200


def test_the_largest_head_leaves_room_for_a_streamed_answer(gateway):
    headers = {f"X-{number}": "v" * 430 for number in range(64)}
    answer = gateway.get("/files/tree?path=/sessions", **headers)
    assert (answer.status, answer.body) == (200, gateway.get("/files/tree?path=/sessions").body)


def test_authorize_judges_the_file_that_its_caller_would_serve(gateway, sh, top, volume):
    sh(f"""cd {volume}/sessions; touch p1/unreadable; chmod 0 p1/unreadable; cd {top}/config/projects
        sed 's|name: P,|& view: [{{source: {volume}/sessions/p1, target: {volume}/sessions}}],|' P.yaml > .new
        mv .new P.yaml""")
    assert gateway.get("/files/read?path=/sessions/file").body == b"ours\n"
    assert gateway.get("/v1/authorize?path=/sessions/q1/file").json() == MISMATCH
    assert gateway.get("/v1/authorize?path=/sessions/p1/file").status == 204
    assert gateway.get("/v1/authorize?path=/sessions/p1/unreadable").status == 500
