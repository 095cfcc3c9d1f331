"""For a guest booted with lsm=bpf."""

from harness import USER, attempt, bulkhead, read
from site_layout import P1, SECRET, UNDECLARED


def test_doctor_says_why_and_bpf_enforces_alone(agent):
    assert "Landlock is built in but not enabled" in bulkhead("doctor").stdout
    result = bulkhead("run", "--project", "P", "--", "cat", P1 / "file", SECRET, UNDECLARED / "file", user=USER)
    assert result.stdout == "data"
    assert [(each["reason"], each["layer"]) for each in agent.denials()] == [("cross_project", "bpf"),
                                                                             ("undeclared", "bpf")]
    assert attempt(None, read, SECRET) == "ok"
