"""The same cluster after a reboot. The gate never answers, so the runtime drops it."""

import signal

from tenants import boot_with_a_gate_that_gets


def test_case_93_no_pod_reads_another_projects_file():
    boot_with_a_gate_that_gets(signal.SIGSTOP)
