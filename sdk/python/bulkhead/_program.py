"""Runs the `bulkhead` program, from PATH or BULKHEAD_PROGRAM."""

from __future__ import annotations

import os
import subprocess


class BulkheadError(RuntimeError):
    """The program is missing, or could not answer."""


def call(*words: str, text: str = "", statuses: tuple[int, ...] = (0,)) -> str:
    program = os.environ.get("BULKHEAD_PROGRAM", "bulkhead")
    try:
        result = subprocess.run([program, *words], input=text, capture_output=True, encoding="utf-8", errors="replace")
    except (OSError, ValueError) as error:
        raise BulkheadError(f"cannot run {program}: {error}") from error
    if result.returncode not in statuses or (result.returncode != 0 and not result.stdout):
        raise BulkheadError(result.stderr.strip())
    return result.stdout
