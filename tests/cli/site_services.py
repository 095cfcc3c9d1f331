"""The gateway with real nginx, boto3, an S3 server and wrk on loopback, and a large migration. Slow."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
import zipfile
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from gateway_client import fetch

REPOSITORY = Path(__file__).resolve().parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def server(command, is_ready):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 180  # only ends a test that has failed
            while True:
                with contextlib.suppress(Exception):
                    if is_ready():
                        break
                assert process.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.2)
            yield
        finally:
            process.kill()


def client_of(port):
    return boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", aws_access_key_id="a",
                        aws_secret_access_key="b", config=Config(signature_version="s3v4"))


@pytest.fixture(scope="module")
def s3_port(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weed")
    (directory / "users.json").write_text(json.dumps({"identities": [
        {"name": "anonymous", "actions": ["Read"]},
        {"name": "backend", "actions": ["Admin"], "credentials": [{"accessKey": "a", "secretKey": "b"}]}]}))
    ports = {f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3")
             for kind in ("", ".grpc")}
    weed = [Path(os.environ["BULKHEAD_CACHE"], "seaweedfs/bin/weed"), "-logtostderr", "server", "-s3", "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16",
            "-volume.max=50", f"-dir={directory}", f"-s3.config={directory}/users.json",
            *(f"-{name}={port}" for name, port in ports.items())]
    client = client_of(ports["s3.port"])

    def fill():
        if not client.list_buckets().get("Buckets"):
            client.create_bucket(Bucket="bucket")
        return all(client.put_object(Bucket="bucket", Key=key, Body=body)
                   for key, body in {"p1/x": b"ours", "p10/x": b"SECRET"}.items())

    with server(weed, fill):
        yield ports["s3.port"]


def test_nginx_asks_the_gateway(gateway, s3_port, top, volume):
    """With the configuration that the manual shows."""
    locations = re.search(r"```nginx\n(.*?)```", (REPOSITORY / "docs/gateway.md").read_text(), re.S)[1]
    for shown, real in {"127.0.0.1:9465": gateway.address, "127.0.0.1:8333": f"127.0.0.1:{s3_port}", "/data": volume,
                        "$project": "$http_x_team"}.items():
        locations = locations.replace(shown, str(real))
    port = free_port()
    address = f"127.0.0.1:{port}"
    temporary = "".join(f"{name}_temp_path {top}/{name};"
                        for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (top / "nginx.conf").write_text(f"""daemon off; master_process off; pid {top}/pid; events {{}}
        http {{ access_log off; {temporary} server {{ listen {address}; {locations} }} }}""")
    (volume / "sessions/p1/link").symlink_to("../q1")
    with server(["nginx", "-e", "stderr", "-c", top / "nginx.conf"], lambda: fetch(address, "/")):
        def get(target, project="P"):
            return fetch(address, target, {"X-Team": project, "X-Project-Id": "Q"})

        assert [get(target).body for target in ("/sessions/p1/file?x", "/bucket/p1/x")] == [b"ours\n", b"ours"]
        assert [get(target, "Q").body for target in ("/sessions/q1/file", "/bucket/p10/x")] == [b"SECRET\n", b"SECRET"]
        for target in ("/sessions/q1/file", "/sessions/p1/../q1/file", "/sessions/p1/%2e%2e/q1/file",
                       "/sessions/p1/link/file",
                       "/sessions/q1/file#/../../p1/file", "/sessions/q1/file?path=/sessions/p1/file", "/bucket/p10/x",
                       "/bucket/p1/../p10/x", "/bucket/p1%2f..%2fp10/x", "/bucket/?prefix=p10/"):
            assert get(target).status == 403, target
        assert get("/sessions/p1/file", "").status == 403


def test_boto3_reaches_only_the_projects_keys(sdk, s3_port):
    plain, s3 = client_of(s3_port), sdk.guard_s3(client_of(s3_port))
    assert plain.get_object(Bucket="bucket", Key="p10/x")["Body"].read() == b"SECRET"
    s3.copy_object(Bucket="bucket", Key="p1/copy", CopySource="bucket/p1/x")
    assert [each["Key"] for each in s3.list_objects_v2(Bucket="bucket", Prefix="p1/")["Contents"]] == ["p1/copy",
                                                                                                       "p1/x"]
    url = s3.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "p1/copy"})
    assert subprocess.check_output(["curl", "-fs", url]) == b"ours"
    for call in (lambda: s3.get_object(Bucket="bucket", Key="p10/x"),
                 lambda: s3.copy({"Bucket": "bucket", "Key": "p10/x"}, "bucket", "p1/stolen"),
                 lambda: s3.delete_objects(Bucket="bucket", Delete={"Objects": [{"Key": "p1/x"}, {"Key": "p10/x"}]})):
        with pytest.raises(PermissionError):
            call()
    s3.delete_objects(Bucket="bucket", Delete={"Objects": [{"Key": "p1/copy"}]})
    assert [each["Key"] for each in plain.list_objects_v2(Bucket="bucket")["Contents"]] == ["p1/x", "p10/x"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_installs_with_pip(top, source):
    def pip(command, *words):
        subprocess.run(["/usr/bin/python3", "-m", "pip", command, "-q", "--no-index", "--no-build-isolation", *words],
                       check=True)

    what = f"git+file://{REPOSITORY}#subdirectory=sdk/python"
    if source == "wheel":
        shutil.copytree(REPOSITORY / "sdk/python", top / "source")
        pip("wheel", "--wheel-dir", top, top / "source")
        shutil.rmtree(top / "source")
        [what] = top.glob("bulkhead-*.whl")
    pip("install", "--target", top / "site", what)
    assert (top / "site/bulkhead/py.typed").exists()
    subprocess.run(["/usr/bin/python3", "-c", "from bulkhead import guard_s3"], cwd=top / "site", check=True)


CHECK = """
local cases = {{"p1", "P", 200, "ours"}, {"q1", "P", 403, "project_mismatch"}, {"q1", "Q", 200, "SECRET"}}
local threads = {}
function setup(thread) table.insert(threads, thread); thread:set("number", #threads) end
function init() case = cases[number % 3 + 1]; wrong = 0
    wrk.path = "/files/raw?path=/sessions/" .. case[1] .. "/file&project_id=" .. case[2] end
function response(status, headers, body) if status ~= case[3] or not body:find(case[4]) then wrong = wrong + 1 end end
function done(summary)
    local errors = summary.errors.connect + summary.errors.read + summary.errors.write + summary.errors.timeout
    for _, thread in ipairs(threads) do errors = errors + thread:get("wrong") end
    print("result", summary.requests, errors)
end"""


def test_large_answers_stream_and_many_clients_get_the_right_one(gateway, sh, top, volume):
    sh(f"""cd {volume}/sessions/p1; truncate -s 2G large; echo end >> large; mkdir many; cd many
        seq 50000 | split -l 1 -a 5""")

    def download(target, file):
        connection = http.client.HTTPConnection(gateway.address)
        connection.request("GET", target + "&project_id=P")
        shutil.copyfileobj(connection.getresponse(), file)

    with subprocess.Popen(["cmp", "-", volume / "sessions/p1/large"], stdin=subprocess.PIPE) as comparing:
        download("/files/raw?path=/sessions/p1/large", comparing.stdin)
    assert comparing.returncode == 0
    with open(top / "archive.zip", "wb") as file:
        download("/files/archive?path=/sessions/p1", file)
    with zipfile.ZipFile(top / "archive.zip") as archive:
        assert sum(name.startswith("p1/many/x") for name in archive.namelist()) == 50_000 and archive.testzip() is None
        assert archive.getinfo("p1/large").file_size == 2**31 + 4
    (top / "check.lua").write_text(CHECK)
    output = subprocess.check_output(["wrk", "-t4", "-c200", "-d10s", "--timeout=60s", "-s", top / "check.lua",
                                      f"http://{gateway.address}"], text=True)
    requests, wrong = map(int, re.search(r"result\t(\d+)\t(\d+)", output).groups())
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]) / 1024
    print(f"{requests} requests, peak {peak:.0f} MiB")
    assert requests >= 200 and wrong == 0 and peak < 100


def test_a_thousand_sessions_migrate_through_a_kill_and_a_full_disk(binary, execute, sh, top):
    (top / "map.csv").write_text("session_id,project_id\n" + "".join(f"s{n},p{n % 20}\n" for n in range(1000)))
    sh("""mkdir -p old/sessions new; cd old/sessions
        for n in $(seq 0 999); do mkdir s$n
            head -c 100k /dev/urandom | split -b 10k - s$n/; ln s$n/aa s$n/same; done""")
    flags = f"--from old --to new --map map.csv --config {top}/config"
    # A small tmpfs of the test's own is the disk.
    result = execute("unshare", "-Urm", "bash", "-ec", f"""mount -t tmpfs -o size=200m disk new
        fallocate -l 140m new/.filler
        count() {{ find new -mindepth 3 -maxdepth 3 -name 's*' | wc -l; }}
        {binary} migrate {flags} & until [ -e new/p0/sessions/s0 ]; do :; done; kill -9 $!; wait $! || echo killed $?
        {binary} migrate {flags} 2>&1 | grep -om1 'No space left on device'; [ $(count) -lt 1000 ]
        {binary} verify {flags} > /dev/null || echo unfinished $?
        rm new/.filler; {binary} migrate {flags} --json | tr -d '\n'; echo; count
        {binary} verify {flags}""")
    assert result.returncode == 0, result.stderr
    killed, full, unfinished, summary, *rest = result.stdout.splitlines()
    assert [killed, full, unfinished, *rest] == ["killed 137", "No space left on device", "unfinished 1", "1000",
                                                 "passed"], result.stderr
    assert json.loads(summary)["projects"] == {f"p{n}": 50 for n in range(20)} and json.loads(summary)["skipped"] > 0
