"""Random calls under `run` without the agent, against the manual's model. site_launcher_model.py is the long run."""

import pytest
from conftest import BUILD, IDENTITY
from launcher_model.start import Start
from launcher_model.walk import Disagreement, Walk
from launcher_model.world import SHAPES
from test_checkout import take_the_listener

SEED = 1


def test_the_launcher_and_why_agree_with_the_model_in_two_runs_in_a_row(binary, top):
    counts = Walk(BUILD, binary, top).run(IDENTITY, SEED, range(len(SHAPES)), 1000)
    wanted = ["allowed", "refused by the rules", "refused by Unix", "through a symlink", "by absolute path",
              "by relative path", "by dirfd", "answers of `why`", "answers of the program `why`",
              "runs, supervised for: nothing", "runs, supervised for: execute, read, write",
              *(f"changes from outside: {kind}" for kind in ("create", "replace", "remove", "move", "chmod"))]
    assert [name for name in wanted if not counts[name]] == []


def test_a_sandbox_that_lacks_its_supervisor_is_found_out(binary, top, monkeypatch):
    monkeypatch.setattr(Start, "find_supervised", lambda *_: set())  # or a mount's errno would end the walk first
    walk = Walk(BUILD, binary, top, ["--accept-gap", "supervisor"], take_the_listener)
    with pytest.raises(Disagreement, match="gives ok .* The model says EACCES"):
        walk.run(IDENTITY, SEED, [SHAPES.index("patterns")], 5000)
