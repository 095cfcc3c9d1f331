"""A download, a first byte and a start: direct, through the relay, and under Anthropic's sandbox-runtime.

All run as an ordinary user against nginx, in a network namespace with no route out. The argument is the folder that has
`node` and `srt` in its bin/.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import internet as fake

BUILD = Path(os.environ.get("BULKHEAD_BUILD", Path(__file__).resolve().parents[2] / "build"))
IDENTITY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
HOST = "api.example.test"
NGINX = """daemon off; master_process off; pid pid; error_log stderr; events {}
http { access_log off; sendfile on; root .; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
       uwsgi_temp_path t; scgi_temp_path t; ssl_certificate server.pem; ssl_certificate_key key; ssl_protocols TLSv1.3;
       server { listen 8080; listen 8443 ssl; } }"""
ROUNDS = 5


def sandboxes(top, peer):
    (top / "peer").mkdir()  # its own folder may be one that the user cannot enter
    fake.checked(fake.libc.mount(bytes(peer), bytes(top / "peer"), None, 0x1000, None))
    (top / "srt.json").write_text(json.dumps({
        "network": {"allowedDomains": [HOST, fake.PUBLIC], "deniedDomains": []},  # an own address must be listed
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}))
    (top / "rest.yaml").write_text(json.dumps({"network_policies": {"rule": {
        "endpoints": [{"host": HOST, "ports": [8080, 8443], "protocol": "rest", "enforcement": "enforce",
                       "access": "read-only"}], "binaries": [{"path": "/usr/bin/curl"}]}}}))
    run = [shutil.copy(BUILD / "bulkhead", top), "run", "--rw", ".", "--ro", top / "authority.pem"]
    shutil.copy(BUILD / "bulkhead-relay", top)
    return {"direct": [], "`run`, with an open network": [*run, "--"],
            "`--allow-host`": [*run, f"--allow-host={HOST}:8080,{HOST}:8443", "--"],
            "`protocol: rest` and `binaries`": [*run, "--policy", top / "rest.yaml", "--"],
            "sandbox-runtime": [top / "peer/bin/node", top / "peer/bin/srt", "--settings", top / "srt.json"]}


def measure(prefix, options):
    """One round of each figure."""
    def curl(variable, url, times):
        script = f"for n in $(seq {times}); do curl -fsS -o /dev/null -w '%{{{variable}}}\\n' {url}; done"
        (options["cwd"] / "script").write_text(script)
        output = subprocess.check_output([*prefix, "sh", "-e", "script"], **options)
        return statistics.median(map(float, output.split()))

    def start():
        time.sleep(0.05)  # the kernel is still removing the last one's namespaces
        began = time.perf_counter()
        subprocess.run([*prefix, "true"], check=True, **options)
        return time.perf_counter() - began

    bases = f"http://{HOST}:8080", f"https://{HOST}:8443"
    return [*(curl("speed_download", f"{base}/large", 1) / 1e6 for base in bases),
            *(curl("time_starttransfer", f"{base}/small", 21) * 1e3 for base in bases),
            statistics.median(start() for _ in range(9)) * 1e3]


def main(top, peer):
    top.chmod(0o777)
    internet = fake.Internet(top)
    (top / "key").write_bytes((top / "server.key").read_bytes())
    (top / "nginx.conf").write_text(NGINX)
    (top / "small").write_bytes(bytes(1 << 10))
    (top / "large").write_bytes(bytes(512 << 20))
    (top / "work").mkdir()
    (top / "work").chmod(0o777)
    options = {"cwd": top / "work", **IDENTITY, "env": {"PATH": "/usr/bin:/bin", "HOME": str(top / "work"),
                                                        "OPENSSL_CONF": "/etc/ssl/openssl.cnf",  # for node
                                                        "SSL_CERT_FILE": str(internet.authority)}}
    prefixes = sandboxes(top, peer)
    with subprocess.Popen(["/usr/sbin/nginx", "-p", top, "-c", "nginx.conf", "-e", "stderr"], **IDENTITY) as nginx:
        try:
            time.sleep(1)
            rounds = [{name: measure(prefix, options) for name, prefix in prefixes.items()} for _ in range(ROUNDS)]
        finally:
            nginx.terminate()
            fake.libc.umount2(bytes(top / "peer"), 2)
    print("| | HTTP, MB/s | HTTPS, MB/s | HTTP first byte, ms | HTTPS first byte, ms | Start, ms |")
    print("|---" * 6 + "|")
    for name in prefixes:
        figures = [statistics.median(column) for column in zip(*(each[name] for each in rounds))]
        print("| {} | {:,.0f} | {:,.0f} | {:.1f} | {:.1f} | {:.1f} |".format(name, *figures))


if __name__ == "__main__":
    fake.enter_namespaces()
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), Path(sys.argv[1]))
