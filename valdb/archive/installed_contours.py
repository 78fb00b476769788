"""The contours that are installed in VALDB_HOME, which need no database.

A file holds one set, under its full name. The selected set is the default for files and for new
archives.
"""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from valdb.errors import NotFoundError, UsageError, ValdbError, prefix_errors
from valdb.postgres.home import HomeDirectory
from valdb.runtime.output import open_output
from valdb.stereochemistry.contours import Contours, load_default_contours
from valdb.stereochemistry.top8000 import read_top8000_directory

ContoursChoice = Contours | str | os.PathLike[str] | None
"""Contours, their name, a directory of published grids, or None for the default."""

SHIPPED_ALIAS = "shipped"

_SELECTION_FILE_NAME = "selected.txt"
_LABEL_PATTERN = re.compile(r"\w[\w .+-]{0,59}")


def get_contours_directory() -> Path:
    return HomeDirectory.from_environment().path / "contours"


def validate_label(label: str) -> None:
    """Raise `UsageError` unless `label` can start the file name of installed contours."""
    if not _LABEL_PATTERN.fullmatch(label):
        raise UsageError(f"--name {label!r}: use 1 to 60 letters, digits, spaces and . _ + -")
    if label in (SHIPPED_ALIAS, load_default_contours().label):
        raise UsageError(f"--name {label}: that names the shipped contours. Choose another.")


def install_contours(contours: Contours) -> None:
    """Write `contours` to the contours directory, and select them."""
    write_installed_file(f"{contours.name}.bin", contours.to_bytes())
    select_contours(contours.name)


def write_installed_file(file_name: str, content: bytes) -> None:
    """Write `content` atomically to `file_name` in the contours directory."""
    directory = get_contours_directory()
    with prefix_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    with open_output(directory / file_name, (), force=True) as file:
        file.write(content)


def select_contours(name: str) -> None:
    """Select the contours with the full `name`. If they are not installed, select none."""
    if name in list_installed_names():
        write_installed_file(_SELECTION_FILE_NAME, name.encode())
    elif get_selected_name() is not None:
        (get_contours_directory() / _SELECTION_FILE_NAME).unlink()


def get_selected_name() -> str | None:
    path = get_contours_directory() / _SELECTION_FILE_NAME
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file may raise)
        return None
    with prefix_errors(path):
        return path.read_text("utf-8", errors="replace").strip()


def list_installed_names() -> list[str]:
    directory = get_contours_directory()
    is_readable = os.access(directory, os.R_OK)
    return sorted(path.stem for path in directory.glob("*.bin")) if is_readable else []


def load_selected_contours() -> Contours | None:
    name = get_selected_name()
    return None if name is None else load_installed_contours(name)


def load_installed_contours(name: str) -> Contours:
    """Return the installed contours with the full `name`."""
    path = get_contours_directory() / f"{name}.bin"
    if name not in list_installed_names():
        raise ValdbError(
            f"{path}: the selected contours are missing. Import them again, or run "
            f"`valdb contours use {SHIPPED_ALIAS}`."
        )
    with prefix_errors(path):
        return _read_contours_file(path, path.stat().st_mtime_ns)


def load_contours(choice: ContoursChoice) -> Contours:
    """Return the contours of `choice`; for None, the selected ones, or else the shipped ones."""
    if isinstance(choice, Contours):
        return choice
    if choice is None:
        return load_selected_contours() or load_default_contours()
    if isinstance(choice, str):
        if name := match_name(choice):
            is_shipped = name == load_default_contours().name
            return load_default_contours() if is_shipped else load_installed_contours(name)
        if not os.path.exists(choice):  # noqa: PTH110
            raise NotFoundError(
                f"{choice}: no such contours or directory. See `valdb contours list`."
            )
    return read_top8000_directory(Path(choice))


def match_name(requested_name: str, stored_names: Iterable[str] = ()) -> str | None:
    """Return the full name of the shipped, installed or archive's contours `requested_name`.

    Its digest is optional. `stored_names` are those in the archive.
    """
    if requested_name == SHIPPED_ALIAS:
        return load_default_contours().name
    names = [load_default_contours().name, *list_installed_names(), *stored_names]
    matches = sorted({name for name in names if requested_name in (name, name.rpartition("-")[0])})
    if len(matches) > 1:
        raise UsageError(f"{requested_name}: choose from {', '.join(matches)}.")
    return matches[0] if matches else None


def require_name(requested_name: str, stored_names: Iterable[str] = ()) -> str:
    """Return the result of `match_name`, or raise `NotFoundError`."""
    if name := match_name(requested_name, stored_names):
        return name
    raise NotFoundError(f"{requested_name}: no such contours. See `valdb contours list`.")


@lru_cache(4)
def _read_contours_file(path: Path, modified_ns: int) -> Contours:
    """Parse the file at `path`. `modified_ns` is a part of the cache key."""
    return Contours.from_bytes(path.read_bytes())
