"""The long run of test_launcher_model.py. LAUNCHER_MODEL=SEED,WORLDS,CALLS_PER_RUN chooses another."""

import os

from conftest import BUILD, IDENTITY
from launcher_model.walk import Walk

SEED, WORLDS, CALLS = map(int, os.environ.get("LAUNCHER_MODEL", "2026,200,2500").split(","))


def test_a_million_calls_agree_with_the_model(binary, top):
    counts = Walk(BUILD, binary, top).run(IDENTITY, SEED, range(WORLDS), CALLS)
    print("", *(f"{count:>10,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    assert counts["calls"] == 2 * WORLDS * CALLS
