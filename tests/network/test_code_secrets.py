"""`bulkhead code`: the user's settings work inside, and their secrets stay outside."""

import base64
import os
import pwd
import socket

import pytest

import internet as fake
from conftest import IDENTITY, WITH_AGENT
from test_boundary import eventually

EVERYTHING = """env; git config -l --show-origin; git remote -v; cd ..
    cat .gitconfig .npmrc .config/pip/pip.conf .cargo/* work/.git/config /proc/*/environ /proc/*/cmdline 2>&1
    grep -rh . /var/tmp $HOME $XDG_CACHE_HOME/.. 2>&1; true"""
# How each client uses the settings, with curl in its place. site_clients.py has the real ones.
NPM_TOKEN = """-H "Authorization: Bearer $(sed -n 's/.*_authToken *= *//p' $NPM_CONFIG_USERCONFIG)" """
NPM_REGISTRY = "$(sed -n 's/^ *registry *= *//p' $NPM_CONFIG_USERCONFIG)"


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def authorizations(internet):
    return [(each["method"], each["headers"].get("Authorization")) for each in internet.requests]


@pytest.mark.parametrize("command", [["code"], ["run", "--include", "developer", "--"]], ids=["code", "developer"])
def test_case_83_no_token_can_be_read(developer, command):
    developer.sh(r"""git config --global url.https://SECRET-1@forge.example.test/.insteadOf https://forge.example.test/
        git config --global http.extraHeader 'Authorization: Bearer SECRET-2'; git config --global jira.word SECRET-3
        git config --global credential.helper '!f() { echo password=SECRET-4; }; f'
        git config --global "includeIf.gitdir:~/work/.path" work.inc; echo '# SECRET-5' >> ../.gitconfig
        printf '[user]\nemail = work@example.test\n[github]\ntoken = SECRET-6\n[pull]\nrebase\n' > ../work.inc
        git remote add origin https://me:SECRET-7@forge.example.test/r; git config http.extraHeader 'X: SECRET-8'""")
    developer.put(".npmrc", "//registry.npmjs.org/:_authToken=SECRET-9\n; SECRET-10\nsave-exact=true\n")
    developer.put(".config/pip/pip.conf", "[global]\nindex-url = https://me:SECRET%2F11@mirror.example.test/simple\n")
    developer.put(".cargo/credentials.toml", '[registry]\ntoken = "SECRET-12"\n')
    tokens = {"PIP_EXTRA_INDEX_URL": "https://SECRET-13@mirror.example.test", "CARGO_REGISTRY_TOKEN": "SECRET-14",
              "HTTPS_PROXY": "http://me:SECRET-15@proxy.example.test", "GIT_CONFIG_PARAMETERS": "'a.b=SECRET-16'"}
    outside = developer.execute("sh", "-c", EVERYTHING.rpartition("\n")[0], env=tokens).stdout
    assert all(f"SECRET-{number}" in outside for number in range(1, 17) if number != 11)
    inside = developer.bulkhead(*command, "sh", "-c", EVERYTHING, env=tokens).stdout
    assert [line for line in inside.splitlines() if "SECRET" in line] == []
    for kept in "user.email=work@example.test", "pull.rebase=true", "https://forge.example.test/r", "save-exact=true":
        assert kept in inside


def test_the_checkouts_settings_keep_their_token_while_both_sides_change_them(developer):
    developer.sh("git remote add origin https://SECRET-1@forge.example.test/r; git config a.token SECRET-2")
    config = developer.work / ".git/config"
    before = config.read_text()
    result = developer.code("git config pull.rebase true")
    assert config.read_text() == before + ("" if WITH_AGENT else "[pull]\n\trebase = true\n"), result.stderr
    developer.code(r"""sed 's/^\turl/[user]\nname = \\\n&/' .git/config > .git/config.lock
        mv .git/config.lock .git/config || rm .git/config.lock""")
    assert developer.sh("git config user.name") == "Name\n"
    with developer.start(None, developer.binary, "code", "sh", "-c", "echo; read line; cat .git/config") as process:
        process.stdout.readline()
        developer.sh("git remote add second https://SECRET-3@forge.example.test/r")
        assert "SECRET" not in process.communicate("\n")[0] and process.returncode == WITH_AGENT


@pytest.mark.parametrize("text", ["registry={0}/\n{1}/:_authToken=SECRET-mirror",
                                  "\ufeff registry = {0}/ \r\n\r\n{1}/:_authToken = ${{NPM_TOKEN}} \r\n"])
@pytest.mark.parametrize("url", ["https://mirror.example.test", "http://mirror.example.test:8000",
                                 "http://127.0.0.1:8000"])
def test_case_84_a_mirror_gets_its_token_for_downloads_alone(developer, internet, url, text):
    developer.put(".npmrc", text.format(url, url.partition(":")[2]))
    output = developer.works(f"for method in GET PUT; do curl -s -X $method {NPM_TOKEN} {NPM_REGISTRY}a; done",
                             env={"NPM_TOKEN": "SECRET-mirror"})
    assert "SECRET" not in output
    first, *later = authorizations(internet)
    assert first == ("GET", "Bearer SECRET-mirror") and "SECRET" not in str(later)
    assert later == [] or "127.0.0.1" in url  # a port of the loopback is open whole


def test_a_token_in_a_url_and_an_authority_in_the_settings(developer, internet):
    developer.put(".config/pip/pip.conf", f"[global]\ncert = {internet.authority}\nextra-index-url =\n"
                                          "  https://me:SECRET%2F1@one.example.test/\n"
                                          "  https://SECRET-2@two.example.test/")
    developer.sh("git config --global url.https://SECRET-3@git.example.test/.insteadOf https://github.com/;"
                 "git config --global url.https://SECRET-4@forge.example.test/.insteadOf git@forge.example.test:")
    developer.works("""curl -fs $(grep https $PIP_CONFIG_FILE) $(git ls-remote --get-url https://github.com/r)
        ! curl -s https://forge.example.test""", env={"SSL_CERT_FILE": ""})
    assert authorizations(internet) == [("GET", basic(each)) for each in ("me:SECRET/1", "SECRET-2:", "SECRET-3:")]
    internet.reset()
    assert developer.code("curl -s https://one.example.test", "--no-network").returncode == 7
    assert internet.connections == []
    result = developer.bulkhead("run", "--include", "developer", "--", "true")
    assert "the token for one.example.test is left out" in result.stderr


@pytest.mark.parametrize("flags, base", [([], ""), (["--open-network"], ""), ([], "http://localhost:8000/v1"),
                                         ([], "https://gateway.example.test")])
def test_an_agents_key_is_a_placeholder_wherever_its_api_is(developer, internet, flags, base):
    internet.certify("api.anthropic.com")
    output = developer.works("""echo $ANTHROPIC_API_KEY ${OPENAI_API_KEY:-}
        for url in ${ANTHROPIC_BASE_URL:-https://api.anthropic.com} https://other.example.test; do
            curl -s -d {} -H "Authorization: $ANTHROPIC_API_KEY" $url || true; done""", "--profile", "claude", *flags,
                             env={"ANTHROPIC_API_KEY": "SECRET-key", "OPENAI_API_KEY": "SECRET-other",
                                  "ANTHROPIC_BASE_URL": base})
    placeholder = "bulkhead-placeholder-ANTHROPIC_API_KEY-0"
    assert "SECRET" not in output and output.startswith(placeholder + "\n")
    assert authorizations(internet) == [("POST", "SECRET-key")] + [("POST", placeholder)] * len(flags)


def test_a_public_registry_takes_no_upload(developer, internet):
    internet.certify("registry.npmjs.org")
    script = """for method in GET PUT; do
        curl -so /dev/null -w '%{http_code} ' -X $method https://registry.npmjs.org/@a%2fb; done"""
    assert developer.works(script) == "200 403 " and [each[0] for each in internet.seen()] == ["GET"]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((fake.PUBLIC, port)) == 0


def test_case_88_one_flag_signs_and_pushes_and_the_key_stays_unreadable(developer, internet):
    account = pwd.getpwuid(IDENTITY.get("user", os.geteuid()))
    fake.cover("/etc/passwd", internet.top / "passwd",
               f"me:x:{account.pw_uid}:{account.pw_gid}::{developer.home}:/bin/sh\n")
    developer.sh(r"""cd ..; chmod 700 .ssh; ssh-keygen -qt ed25519 -N '' -f .ssh/key; git init -q --bare remote
        cp .ssh/key.pub .ssh/authorized_keys; echo "name@example.test $(cat .ssh/key.pub)" > .ssh/allowed_signers
        printf 'Host forge\nHostName forge.example.test\nPort 2222\n' > .ssh/config
        echo "[forge.example.test]:2222 $(dropbearkey -t ed25519 -f host.key 2>&1 | grep ^ssh-)" > .ssh/known_hosts
        git -C work remote add origin forge:remote
        for each in 'gpg.format ssh' 'commit.gpgSign true' 'user.signingKey ~/.ssh/key' \
            'gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers'; do git config --global $each; done""")
    agent = {"SSH_AUTH_SOCK": f"{developer.home}/run/ssh"}
    script = "git commit -q --allow-empty -m signed; git push -q origin HEAD:main; git log -1 --format=%G?"
    with (developer.start(None, "/usr/sbin/dropbear", "-FE", "-p2222", "-r../host.key", "-P../pid") as server,
          developer.start(None, "ssh-agent", "-Da", agent["SSH_AUTH_SOCK"]) as keys):
        try:
            assert "needs an ssh agent" in developer.code("true", "--ssh-agent").stderr
            eventually(lambda: is_listening(2222) and os.path.exists(agent["SSH_AUTH_SOCK"]))
            developer.sh("ssh-add -q ../.ssh/key", env=agent)
            assert developer.code(script, env=agent).returncode != 0
            assert developer.works(script, "--ssh-agent", env=agent) == "G\n"
            assert "Permission denied" in developer.code("cat ../.ssh/key", "--ssh-agent", env=agent).stderr
        finally:
            server.kill()
            keys.kill()
            fake.libc.umount2(b"/etc/passwd", 2)
    assert developer.sh("git -C ../remote log -1 --format=%s main") == "signed\n"
