"""The tutorial, on a clean machine that has the package and no checkout."""

import re
from pathlib import Path

import tutorial
from shell import PACKAGES, as_alice, install_package, sh

ALICE = "setpriv --reuid alice --regid alice --init-groups --reset-env".split()
WITHOUT_CHECKOUT = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs nothing /host && exec "$@"', "-"]


def test_the_archive_runs_for_a_user_with_no_root():
    sh(f"useradd -m alice; install -m 644 {PACKAGES}/bulkhead-*.tar.gz /home/alice")
    script = """tar -xf *.tar.gz; rm *.tar.gz; cd bulkhead-*/; cat ../.profile > /dev/null
        ./bulkhead run -- sh -c 'cat ../.profile; echo $?' 2>&1; ls notices"""
    assert re.search(r"Permission denied\n1\n.*libsqlite3-dev", sh(as_alice(script)), re.S)
    sh("rm -r /home/alice/bulkhead-*")


def test_the_tutorial_gives_the_output_that_it_shows():
    install_package()
    assert tutorial.play("$", WITHOUT_CHECKOUT + ALICE, cwd="/home/alice") > 5
    assert tutorial.play("#", WITHOUT_CHECKOUT, pause="sleep 2", cwd="/") > 5  # a denial is stored a moment later


def test_the_program_names_its_commit_and_uses_the_systems_libraries():
    assert re.fullmatch(r"bulkhead [\d.]+\+[0-9a-f]{12}(-dirty)?\n", sh("bulkhead --version"))
    small, large = (set(re.findall(r"lib\w+", sh(f"ldd /usr/bin/{name}"))) for name in ("bulkhead", "bulkheadd"))
    assert "libsqlite3" in small and {"libbpf", "libnettle", "libpq", "libstdc", "libyaml"} <= large - small
    assert re.search(r"/usr/lib/debug/.*\.debug", sh(f"dpkg --contents {PACKAGES}/bulkhead-dbgsym_*.ddeb"))


def test_the_rpm_installs_upgrades_and_removes_the_agent():
    """Debian's rpm knows nothing of the libraries that dpkg has installed."""
    sh(f"apt-get purge -y bulkhead; rpm --install --nodeps {PACKAGES}/bulkhead-*.rpm; bulkhead status")
    first = sh("systemctl show -P MainPID bulkhead")
    sh(f"rpm --upgrade --nodeps {PACKAGES}/later/bulkhead-*.rpm; bulkhead status; systemctl is-enabled bulkhead")
    assert sh("systemctl show -P MainPID bulkhead") != first
    assert sh("rpm --query --queryformat '%{RELEASE}' bulkhead") == "2"
    sh("rpm --erase bulkhead")
    assert not list(Path("/sys/fs/bpf/bulkhead").iterdir()) and not Path("/usr/bin/bulkhead").exists()
    assert Path("/var/lib/bulkhead/denials.db").exists()
