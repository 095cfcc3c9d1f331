"""Rule 5, and rules that hold for a name."""

import os

import pytest

from harness import SYS_RENAMEAT2, attempt, child, outcome, read, syscall, write
from operations import AT_FDCWD
from site_layout import DEEP_RULE, LONG_NAME, P1, P2, SCRATCH, TOOLS


def exchange(one, other):
    syscall(SYS_RENAMEAT2, AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), 2)


def test_names_move_freely_between_equal_rights(agent, p):
    def work():
        os.makedirs(P1 / "a/b")
        write(P1 / "a/b/file")
        return [outcome(os.link, P1 / "a/b/file", P1 / "a/link"), outcome(os.rename, P1 / "a/b", P1 / "b"),
                outcome(os.rename, P1 / "a", P2 / "a"), outcome(exchange, P1 / "b", P2 / "a")]

    assert child(work, p) == ["ok"] * 4


@pytest.mark.parametrize("call, source, target", [
    (os.link, TOOLS / "file", SCRATCH / "gained"),
    (os.link, P1 / "file", SCRATCH / "gained"),
    (os.rename, P1 / "file", SCRATCH / "gained"),
    (os.rename, SCRATCH / "uploads/true", SCRATCH / "gained"),
], ids=["link gains write", "link changes owner", "rename changes owner", "rename gains execute"])
def test_nothing_gains_rights_by_moving(agent, p, call, source, target):
    assert attempt(p, call, source, target) == "EXDEV"
    assert source.exists() and not target.exists()
    assert agent.summary() == [("gains_rights", call.__name__, str(source))]
    assert attempt(None, call, source, target) == "ok"
    os.unlink(target) if call is os.link else os.rename(target, source)


def test_an_exchange_gains_rights_in_neither_direction(agent, p):
    pair = SCRATCH / "plain", SCRATCH / "uploads/true"
    child(lambda: write(pair[0], "plain"))
    assert [attempt(p, exchange, *pair), attempt(p, exchange, *reversed(pair))] == ["EXDEV"] * 2
    assert read(pair[0]) == "plain"
    assert [attempt(None, exchange, *pair), attempt(None, exchange, *pair)] == ["ok"] * 2


@pytest.mark.parametrize("path", [P1, SCRATCH / "golden", SCRATCH / "uploads", SCRATCH / "a", DEEP_RULE.parent],
                         ids=["root", "read_only", "no_execute", "far above a rule", "just above a rule"])
def test_cannot_rename_a_rule_or_what_is_above_it(agent, p, path):
    moved = path.with_name("moved")
    assert attempt(p, os.rename, path, moved) == "EACCES"
    assert path.exists()
    assert attempt(None, os.rename, path, moved) == "ok"
    os.rename(moved, path)


def test_a_rule_holds_for_a_missing_name(agent, p):
    def work():
        os.makedirs(SCRATCH / "prepared/secrets")
        return [outcome(os.rename, SCRATCH / "prepared", SCRATCH / "missing"),
                outcome(os.symlink, "prepared", SCRATCH / "missing"), outcome(os.mkdir, SCRATCH / "missing"),
                outcome(os.mkdir, SCRATCH / "missing/secrets")]

    assert child(work, p) == ["EACCES", "EACCES", "ok", "EACCES"]
    child(lambda: write(SCRATCH / "missing/secrets"))
    assert (attempt(p, read, SCRATCH / "missing/secrets"), attempt(None, read, SCRATCH / "missing/secrets")) == (
        "EACCES", "ok")


def test_a_deep_rule_with_long_names_holds_for_exactly_those(agent, p):
    neighbours = [DEEP_RULE.with_name("x" * 254), DEEP_RULE.parent.with_name(LONG_NAME + "n"),
                  DEEP_RULE.parent.with_name(LONG_NAME[1:])]
    assert [attempt(p, write, path) for path in neighbours] == ["ok"] * 3
    assert attempt(p, write, DEEP_RULE / "file") == "EACCES"
    assert read(DEEP_RULE / "file") == "data"
    assert agent.summary() == [("read_only", "open", str(DEEP_RULE / "file"))]
