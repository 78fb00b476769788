"""Install, list and select contours, with or without an archive."""

from os import PathLike
from pathlib import Path
from typing import Any

import valdb
from valdb.api.targets import open_archive_if_present
from valdb.archive import installed_contours
from valdb.archive.installed_contours import ContoursChoice
from valdb.postgres.home import is_archive_present
from valdb.stereochemistry.contours import Contours, load_default_contours
from valdb.stereochemistry.top8000 import TOP8000_LABEL, read_top8000_directory


def import_contours(directory: str | PathLike[str], *, name: str = TOP8000_LABEL) -> Contours:
    """Install MolProbity's published grids from `directory` as the contours `name`.

    They become the default for files and for new archives. An existing archive keeps its contours
    until `use_contours`.

    Raises:
        ValdbError: If a grid is missing or differs from the published file. Nothing is installed.
    """
    installed_contours.validate_label(name)
    contours = read_top8000_directory(Path(directory), name)
    installed_contours.install_contours(contours)
    return contours


def download_contours(*, name: str = TOP8000_LABEL, mirror: str | None = None) -> Contours:
    """Like `import_contours`, from the publisher's repository or its copy at the URL `mirror`."""
    from valdb.ingest.contour_download import download_top8000

    installed_contours.validate_label(name)
    contours, license_text = download_top8000(name, mirror)
    if license_text:
        installed_contours.write_installed_file("LICENSE", license_text)
    installed_contours.install_contours(contours)
    return contours


def use_contours(name: str) -> str:
    """Use the contours `name` for files, and in the archive if any. Return their full name."""
    if is_archive_present():
        with valdb.Archive() as archive:
            full_name = archive.use_contours(name)
    else:
        full_name = installed_contours.require_name(name)
    installed_contours.select_contours(full_name)
    return full_name


def list_contours() -> list[dict[str, Any]]:
    """Return a row for the shipped contours, the archive's and the installed ones.

    `in_use` and `entries` describe the archive, and `for_files` marks the default for files.
    """
    if is_archive_present():
        with valdb.Archive() as archive:
            rows = archive.list_contours()
    else:
        rows = [_build_unused_row(load_default_contours())]
    listed_names = {row["name"] for row in rows}
    rows += [
        _build_unused_row(installed_contours.load_installed_contours(name))
        for name in installed_contours.list_installed_names()
        if name not in listed_names
    ]
    active_row = next((row for row in rows if row["in_use"]), rows[0])
    default_name = installed_contours.get_selected_name() or active_row["name"]
    return [{"name": row["name"], "for_files": row["name"] == default_name} | row for row in rows]


def resolve_contours(choice: ContoursChoice) -> Contours | None:
    """Load `choice` once for many models. A name may be the archive's, and None stays None."""
    if choice is None or isinstance(choice, Contours):
        return choice
    with open_archive_if_present() as archive:
        return (archive or installed_contours).load_contours(choice)


def _build_unused_row(contours: Contours) -> dict[str, Any]:
    return {
        "name": contours.name,
        "in_use": False,
        "entries": 0,
        "description": contours.description,
    }
