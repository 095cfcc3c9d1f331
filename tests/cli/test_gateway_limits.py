"""What one caller or one request can take of the gateway."""

import contextlib
import io
import os
import socket
import subprocess
import time
import zipfile

from gateway_client import fetch


def connect(gateway):
    host, port = gateway.address.split(":")
    return socket.create_connection((host, port))


def ask(connection, target):
    connection.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return int(connection.recv(4096).split()[1])


def test_a_user_has_a_quota_of_connections_and_a_project_one_of_requests(start_gateway, top, volume):
    with open(top / "config/agent.yaml", "a") as settings:
        settings.write("quotas: {connections: 4}\n")
    with open(volume / "sessions/p1/large", "w") as large:
        large.truncate(1 << 30)
    gateway = start_gateway("--listen", "127.0.0.1:0")
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(connect(gateway)) for _ in range(4)]
        assert [ask(each, "/p/P/raw/sessions/p1/large") for each in held[:3]] == [200, 200, 429]
        assert ask(held[3], "/p/Q/raw/sessions/q1/file") == 200
        refusal = stack.enter_context(connect(gateway)).makefile().read()
        assert refusal.startswith("HTTP/1.1 429") and "quotas.connections" in refusal
    for _ in range(600):
        with contextlib.suppress(OSError):
            if gateway.get("/files/read?path=/sessions/p1/file").status == 200:
                return
        time.sleep(0.1)
    raise AssertionError("the connections were never given back")


def test_health_says_when_the_root_has_gone(gateway, volume):
    assert fetch(gateway.address, "/healthz").status == 200
    volume.rename(f"{volume}-aside")
    answer = fetch(gateway.address, "/healthz")
    assert answer.status == 503 and b"No such file" in answer.body


def test_a_directory_too_large_for_one_batch_or_a_plain_zip_is_served_whole(gateway, top, volume):
    many = volume / "sessions/p1/many"
    many.mkdir()
    names = {f"{number:05}" for number in range(66_000)}
    for name in names:
        os.mknod(many / name, 0o644)
    (many / "00000").write_bytes(contents := os.urandom(200_000) + bytes(200_000))
    listed = [each["name"] for each in gateway.get("/files/list?path=/sessions/p1/many").json()["entries"]]
    assert sorted(listed) == sorted(names)
    body = gateway.get("/files/archive?path=/sessions/p1/many").body
    archive = zipfile.ZipFile(io.BytesIO(body))
    assert sorted(archive.namelist()) == sorted({"many/", *(f"many/{name}" for name in names)})
    assert archive.read("many/00000") == contents
    (top / "many.zip").write_bytes(body)
    subprocess.run(["unzip", "-tqq", top / "many.zip"], check=True)
