"""The same cluster after another reboot, and the chart's end."""

import os
import signal

from cluster import AGENT, PATIENCE, api, has_no_agent
from shell import eventually, sh
from tenants import PROJECTS, boot_with_a_gate_that_gets


def test_case_93_no_pod_reads_another_projects_file():
    boot_with_a_gate_that_gets(signal.SIGKILL)


def test_an_uninstall_leaves_the_projects_and_nothing_that_holds_up_a_boot():
    sh(f"helm uninstall bulkhead {AGENT}")
    eventually(has_no_agent, PATIENCE)
    assert os.listdir("/opt/nri/plugins") == os.listdir("/opt/bulkhead") == []
    assert sh("find /etc/systemd/system -name 'bulkhead*'") == ""
    assert api(f"{PROJECTS}/p")["kind"] == "BulkheadProject"
