"""The manual's five commands, and the forwarder's unit."""

import re

from harness import REPOSITORY
from shell import attempt, eventually, install_package, lines_of, sh


def test_five_commands_lead_to_the_first_query():
    install_package()
    sh("""mkdir /srv/p /srv/q
        for name in p q; do echo "{name: $name, roots: [/srv/$name]}" | bulkhead project apply -; done
        systemctl start postgresql@17-main""")  # as installing it does
    assert attempt("cd /; bulkhead run --project p -- cat /srv/q/first").returncode == 1
    *setup, query = re.search(r"```sh\n(.*?)```", (REPOSITORY / "docs/fleet.md").read_text(), re.S)[1].splitlines()
    assert len(setup) == 4
    sh("cd /\n" + "\n".join(setup))
    eventually(lambda: "/srv/q" in attempt(query).stdout)

    # The forwarder can read the store that the next agent begins, and nothing else of the agent's.
    sh("systemctl stop bulkhead; rm /var/lib/bulkhead/denials.db*; systemctl start bulkhead")
    assert attempt("cd /; bulkhead run --project q -- cat /srv/p/second").returncode == 1
    eventually(lambda: lines_of(f"{query} --json --project q"))
    assert "denied" in attempt("runuser -u bulkhead-forward cat /var/lib/bulkhead/last-good-config.cbor").stderr
    assert "denied" in attempt("runuser -u nobody cat /var/lib/bulkhead/denials.db").stderr
    assert "bulkhead_forward_up 1" in sh("curl -s 127.0.0.1:9466/metrics")
    assert "secret" not in sh("ps -ww -o args -C bulkheadd; journalctl -u 'bulkhead*'")
    sh("apt-get remove -y bulkhead; ! systemctl is-active bulkhead-forward")
