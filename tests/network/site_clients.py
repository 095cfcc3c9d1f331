"""Real clients, with no settings of their own, reach an allowed name and no other. Slow."""

import base64
import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

import internet as fake
from conftest import IDENTITY, rest, rules
from packages import publish
from postgres import Postgres, program
from test_boundary import eventually

FILES = "https://{host}/files"
NODE = shutil.which("node")
JAVA = """class Fetch {
    public static void main(String[] words) throws Exception {
        var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(words[0])).build();
        var body = java.net.http.HttpResponse.BodyHandlers.ofString();
        System.out.println(java.net.http.HttpClient.newHttpClient().send(request, body).body());
    }
}"""
# Each prints `arrived`.
WEB_CLIENTS = {
    "curl": f"curl -fsS {FILES}/text",
    "git": f"git clone -q {FILES}/repository.git clone && cat clone/text",
    "pip": f"python3 -m pip install -q --retries 0 --no-cache-dir --target site -i {FILES}/simple small"
           " && cat site/small.py",
    "npm": f"npm install --silent --no-audit --no-update-notifier --fetch-retries 0 --cache cache"
           f" --registry {FILES}/npm small && cat node_modules/small/index.js",
    "cargo": "mkdir src; touch src/lib.rs; printf '[package]\\nname=\"a\"\\nversion=\"1.0.0\"\\n[dependencies]\\n"
             "small={{version=\"1\",registry=\"own\"}}' > Cargo.toml; CARGO_HOME=$PWD/cargo CARGO_NET_RETRY=0 "
             f"CARGO_REGISTRIES_OWN_INDEX=sparse+{FILES}/cargo/ RUSTC_BOOTSTRAP=1 "
             "cargo -Zsparse-registry fetch -q && cat cargo/registry/src/*/small-*/src/lib.rs",
    "node": f"node -e 'fetch(\"{FILES}/text\").then(answer => answer.text()).then(console.log)'",
    "java": f"java -cp {{top}} Fetch {FILES}/text",
}


@pytest.fixture(scope="module")
def mirror(shared):
    """A file, a repository and a package of each kind. The machine trusts the servers' authority."""
    publish(shared.top / "files", FILES.format(host="api.example.test"))
    (shared.top / "Fetch.java").write_text(JAVA)
    subprocess.run(["sh", "-ec", f"""cd {shared.top}; git init -q source; cp files/text source; git -C source add text
        git -C source -c user.name=a -c user.email=a@example.test commit -qm first
        git clone -q --bare source files/repository.git; git -C files/repository.git update-server-info
        chown -R {IDENTITY.get('user', os.geteuid())} files/repository.git; javac Fetch.java
        keytool -importcert -noprompt -file authority.pem -keystore java -storetype JKS -storepass changeit 2>&1"""],
                   check=True, capture_output=True)
    fake.cover("/etc/ssl/certs/ca-certificates.crt", shared.top / "trusted.pem", shared.authority.read_text())
    fake.checked(fake.libc.mount(bytes(shared.top / "java"), b"/etc/ssl/certs/java/cacerts", None, 0x1000, None))
    return shared.top


@pytest.mark.parametrize("is_inspected", [False, True], ids=["passed", "inspected"])
@pytest.mark.parametrize("client", WEB_CLIENTS)
def test_a_web_client(user, internet, mirror, client, is_inspected):
    endpoint = rest(access="read-only") if is_inspected else {"host": "api.example.test", "port": 443}
    flags = [*user.flags(rules(endpoint)), "--private", "/tmp", "--ro", mirror]
    # Node has authorities of its own, so at a site with a private one its users set this anyway.
    site = {"PATH": f"/usr/bin:{Path(NODE).parent}", "NODE_EXTRA_CA_CERTS": str(internet.authority)}
    refused, allowed = (WEB_CLIENTS[client].format(host=f"{name}.example.test", top=mirror)
                        for name in ("other", "api"))
    assert user.run(flags, "sh", "-c", f"mkdir a; cd a; {refused}", env=site).returncode != 0
    assert internet.connections == [] and set(user.refusals()) == {("unlisted_host", "other.example.test:443")}
    assert "arrived" in user.output(flags, "sh", "-c", allowed, env=site) and user.refusals() == []


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((fake.PUBLIC, port)) == 0


def test_git_over_ssh(user, internet, mirror):
    account = pwd.getpwuid(IDENTITY.get("user", os.geteuid()))
    fake.cover("/etc/passwd", mirror / "passwd", f"me:x:{account.pw_uid}:{account.pw_gid}::{user.home}:/bin/sh\n")
    user.output(None, "sh", "-ec", """mkdir -m700 ../.ssh; ssh-keygen -qt ed25519 -N '' -f ../.ssh/id_ed25519
        cp ../.ssh/id_ed25519.pub ../.ssh/authorized_keys; echo StrictHostKeyChecking no > ../.ssh/config
        dropbearkey -t ed25519 -f ../host.key""")
    with user.start(None, "/usr/sbin/dropbear", "-FE", "-p2222", "-r../host.key", "-P../pid") as server:
        try:
            eventually(lambda: is_listening(2222))
            flags = ["--allow-host=api.example.test:2222", "--rw", user.home / ".ssh"]
            clone = f"git clone -q ssh://$0.example.test:2222{mirror}/files/repository.git $0 && cat $0/text"
            assert user.output(flags, "sh", "-c", clone, "api") == "arrived\n"
            assert "Connection refused" in user.run(flags, "sh", "-c", clone, "other").stderr
        finally:
            server.kill()
            fake.checked(fake.libc.umount2(b"/etc/passwd", 2))


def test_psql(user):
    database = Postgres("listen_addresses=*")
    try:
        (database.top / "data/pg_hba.conf").write_text("local all admin trust\nhost all admin all trust\n")
        database.sql("SELECT pg_reload_conf()")

        def select(flags, host):
            return user.run(flags, program("psql"), "-XAth", host, "-U", "admin", "-c", "SELECT 42", "postgres")

        assert select(["--allow-host=db.example.test:5432"], "db.example.test").stdout == "42\n"
        assert select(["--no-network", "--connect=5432"], "localhost").stdout == "42\n"
        for host in "other.example.test", "localhost":
            assert "Connection refused" in select(["--allow-host=db.example.test:5432"], host).stderr
    finally:
        database.remove()


@pytest.mark.parametrize("client", ["npm", "npm-basic", "pip", "cargo", "git"])
def test_case_84_a_client_uses_the_users_mirror_and_never_has_its_token(developer, internet, mirror, client):
    base, pair = "api.example.test/files", base64.b64encode(b"me:SECRET-token").decode()
    internet.tokens.extend(["Bearer SECRET-token", "SECRET-token", f"Basic {pair}"])
    npm = "npm install --silent --no-audit small && cat node_modules/small/index.js"
    files, script = {
        "npm": ({".npmrc": f"registry=https://{base}/npm/\n//{base}/npm/:_authToken=SECRET-token\n"}, npm),
        "npm-basic": ({".npmrc": f"registry=https://{base}/npm/\n//{base}/npm/:username=me\n"
                                 f"//{base}/npm/:_password=\"{base64.b64encode(b'SECRET-token').decode()}\"\n"}, npm),
        "pip": ({".config/pip/pip.conf": f"[global]\nindex-url = https://me:SECRET-token@{base}/simple\n"},
                "python3 -m pip install -q --target site small && cat site/small.py"),
        "cargo": ({".cargo/config.toml": f'[source.crates-io]\nreplace-with = "own"\n[source.own]\n'
                                         f'registry = "sparse+https://me:SECRET-token@{base}/cargo/"\n'},
                  "cargo init -q --vcs none --name a; echo 'small = \"1\"' >> Cargo.toml;"
                  "RUSTC_BOOTSTRAP=1 cargo -Zsparse-registry fetch -q; "
                  "cat $CARGO_HOME/registry/src/*/small-*/src/lib.rs"),
        "git": ({".gitconfig": f'[url "https://me:SECRET-token@{base}/"]\ninsteadOf = https://github.com/\n'},
                "git clone -q https://github.com/repository.git /tmp/clone; cat /tmp/clone/text"),
    }[client]
    for name, text in files.items():
        developer.put(name, text)
    if client == "cargo":  # Debian 12's sends no token with a download
        internet.routes["/files/cargo/small/1.0.0/download"] = lambda web: web.send(
            (mirror / "files/cargo/small/1.0.0/download").read_bytes())
    output = developer.works(f"{script}; grep -rl 'SECRE[T]-token' /var/tmp ~/ $XDG_CACHE_HOME/.. || true",
                             env={"PATH": f"/usr/bin:{Path(NODE).parent}"})
    assert output.strip().endswith("arrived") and developer.refusals() == []
