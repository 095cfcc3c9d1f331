"""Changes to the config folder. Each holds on this node when it returns."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from ._program import BulkheadError, call


def create_project(name: str, roots: Sequence[str | os.PathLike[str]] = (), **fields: Any) -> None:
    """`fields` are a project file's other keys. A project of that name must not exist."""
    if isinstance(roots, str):
        raise TypeError("roots is a list of paths")
    project = {"version": 1, "name": name, "roots": list(roots), **fields}
    try:
        text = json.dumps(project, ensure_ascii=False, default=os.fspath)
    except TypeError as error:
        raise BulkheadError(f"project {name!r} cannot be written: {error}") from error
    call("project", "apply", "--new", "-", text=text)


def delete_project(name: str) -> None:
    call("project", "delete", "--", name)


def add_root(project: str, path: str | os.PathLike[str]) -> None:
    call("project", "add-root", "--", project, os.fspath(path))


def add_prefix(project: str, prefix: str) -> None:
    call("project", "add-prefix", "--", project, prefix)
