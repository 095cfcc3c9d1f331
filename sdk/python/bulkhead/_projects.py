"""Changes to the config folder. Each holds on this node when it returns."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from ._program import BulkheadError, call


def _text_of(name: str, roots: Sequence[str | os.PathLike[str]], fields: dict[str, Any]) -> str:
    if isinstance(roots, str):
        raise TypeError("roots is a list of paths")
    project = {"version": 1, "name": name, "roots": list(roots), **fields}
    try:
        return json.dumps(project, ensure_ascii=False, default=os.fspath)
    except TypeError as error:
        raise BulkheadError(f"project {name!r} cannot be written: {error}") from error


def list_projects() -> list[dict[str, Any]]:
    """Each has the `name`, `mode`, `roots` and `origin` of one project."""
    return list(json.loads(call("project", "list", "--json")))


def get_project(name: str) -> dict[str, Any]:
    """As `bulkhead project show --json` prints it."""
    return dict(json.loads(call("project", "show", "--json", "--", name)))


def create_project(name: str, roots: Sequence[str | os.PathLike[str]] = (), **fields: Any) -> None:
    """`fields` are a project file's other keys. A project of that name must not exist."""
    call("project", "apply", "--new", "-", text=_text_of(name, roots, fields))


def apply_project(name: str, roots: Sequence[str | os.PathLike[str]] = (), *, release: bool = False,
                  **fields: Any) -> None:
    """Like `create_project`, but replaces the whole of a project that exists.

    Here and below, a root that is removed stays hidden from all until a project takes it. `release` makes it an
    ordinary path instead.
    """
    call("project", "apply", *["--release"] * release, "-", text=_text_of(name, roots, fields))


def delete_project(name: str, *, kill: bool = False, release: bool = False) -> None:
    """Here and below, `kill` ends the processes that still hold what the change takes away."""
    call("project", "delete", *["--kill"] * kill, *["--release"] * release, "--", name)


def set_mode(project: str, mode: str) -> None:
    call("project", "set-mode", "--", project, mode)


def add_root(project: str, path: str | os.PathLike[str]) -> None:
    call("project", "add-root", "--", project, os.fspath(path))


def remove_root(project: str, path: str | os.PathLike[str], *, kill: bool = False, release: bool = False) -> None:
    call("project", "remove-root", *["--kill"] * kill, *["--release"] * release, "--", project, os.fspath(path))


def release_root(path: str | os.PathLike[str]) -> None:
    """Makes a root that was removed, and is hidden, an ordinary path."""
    call("project", "release", "--", os.fspath(path))


def move_root(path: str | os.PathLike[str], *, to: str, kill: bool = False) -> None:
    call("project", "move-root", "--to", to, *["--kill"] * kill, "--", os.fspath(path))


def share(project: str, path: str | os.PathLike[str], readers: Sequence[str]) -> None:
    """Lets the projects in `readers` read the path. `["*"]` stands for all."""
    if isinstance(readers, str):
        raise TypeError("readers is a list of projects")
    if any("," in reader for reader in readers):  # it would name two
        raise BulkheadError(f"{readers!r} holds what is not the name of a project")
    call("project", "share", *(f"--with={reader}" for reader in readers), "--", project, os.fspath(path))


def unshare(project: str, path: str | os.PathLike[str], *, kill: bool = False) -> None:
    call("project", "unshare", *["--kill"] * kill, "--", project, os.fspath(path))


def add_prefix(project: str, prefix: str) -> None:
    call("project", "add-prefix", "--", project, prefix)
