"""Storage of HBOS references and of trained or imported contours.

A stored reference is immutable, so its name identifies its scores. The shipped contours are active
until others are selected.
"""

from typing import Any

import numpy as np

from valdb.archive import installed_contours
from valdb.archive.installed_contours import ContoursChoice
from valdb.errors import NotFoundError, ValdbError
from valdb.formats.identifiers import validate_name
from valdb.hbos.reference import HISTOGRAM_SHAPE, HbosReference, shipped_reference
from valdb.postgres.queries import (
    AnyConnection,
    execute_statement,
    fetch_dicts,
    fetch_rows,
    fetch_value,
    fetch_values,
    read_query,
)
from valdb.stereochemistry.contours import Contours, load_default_contours

_DENSITY_DTYPE = "<f8"

_INSERT_REFERENCE = """
    INSERT INTO hbos_references (name, description, density) VALUES (:name, :description, :density)
    ON CONFLICT DO NOTHING
"""
_INSERT_CONTOURS = """
    INSERT INTO contours (name, description, content) VALUES (:name, :description, :content)
    ON CONFLICT DO NOTHING
"""

_contours_cache: dict[str, Contours] = {}  # by name, which ends in the digest of the content


def add_reference(connection: AnyConnection, reference: HbosReference) -> None:
    """Store `reference`. Storing identical densities under the same name again has no effect."""
    validate_name(reference.name)
    density = reference.density.astype(_DENSITY_DTYPE).tobytes()
    row = {"name": reference.name, "description": reference.description, "density": density}
    execute_statement(connection, _INSERT_REFERENCE, row)
    if not np.array_equal(load_reference(connection, reference.name).density, reference.density):
        raise ValdbError(f"{reference.name}: another reference has this name. Choose a new --name.")


def install_shipped_reference(connection: AnyConnection) -> None:
    """Store the shipped reference, and activate it if no reference is active."""
    add_reference(connection, shipped_reference())
    if not fetch_value(connection, "SELECT EXISTS (SELECT FROM hbos_references WHERE in_use)"):
        set_active_reference(connection, shipped_reference().name)


def set_active_reference(connection: AnyConnection, name: str) -> None:
    reference = load_reference(connection, name)
    _lock_parameter_sets(connection, "hbos_references")
    _activate_row(connection, "hbos_references", reference.name)


def load_reference(connection: AnyConnection, name: str) -> HbosReference:
    return _load_matching_reference(connection, "name = :name", name)


def load_active_reference(connection: AnyConnection) -> HbosReference:
    return _load_matching_reference(connection, "in_use", "the reference in use")


def list_references(connection: AnyConnection) -> list[dict[str, Any]]:
    return fetch_dicts(connection, read_query("hbos_references"))


def add_contours(connection: AnyConnection, new_contours: Contours) -> None:
    row = {
        "name": new_contours.name,
        "description": new_contours.description,
        "content": new_contours.to_bytes(),
    }
    execute_statement(connection, _INSERT_CONTOURS, row)


def set_active_contours(connection: AnyConnection, requested_name: str) -> str:
    """Activate the contours `requested_name`, whose digest is optional. Return the full name.

    Installed contours are copied into the archive, for workers on other machines and for backups.
    """
    stored_names = _list_stored_contour_names(connection)
    name = installed_contours.require_name(requested_name, stored_names)
    _lock_parameter_sets(connection, "contours")
    if name not in stored_names and name in installed_contours.list_installed_names():
        add_contours(connection, installed_contours.load_installed_contours(name))
    _activate_row(connection, "contours", name)
    return name


def activate_selected_contours(connection: AnyConnection) -> None:
    """Activate the contours that are selected in VALDB_HOME, if any, in a new archive."""
    if selected_contours := installed_contours.load_selected_contours():
        set_active_contours(connection, selected_contours.name)


def load_contours(connection: AnyConnection, choice: ContoursChoice) -> Contours:
    """Return the contours of `choice`, which may name stored ones; for None, the active ones."""
    if choice is None:
        return load_active_contours(connection)
    name = None
    if isinstance(choice, str):
        name = installed_contours.match_name(choice, _list_stored_contour_names(connection))
    return find_contours(connection, name) or installed_contours.load_contours(choice)


def load_active_contours(connection: AnyConnection) -> Contours:
    name = fetch_value(connection, "SELECT name FROM contours WHERE in_use")
    return find_contours(connection, name) or load_default_contours()


def find_contours(connection: AnyConnection, name: str | None) -> Contours | None:
    """Return the installed, stored or shipped contours whose full name is `name`, or None."""
    if name is None:
        return None
    if name in installed_contours.list_installed_names():  # faster than the database
        return installed_contours.load_installed_contours(name)
    if name not in _contours_cache:
        query = "SELECT content FROM contours WHERE name = :name"
        content = fetch_value(connection, query, {"name": name}, binary=True)
        if content is None:
            return load_default_contours() if name == load_default_contours().name else None
        _contours_cache[name] = Contours.from_bytes(content)
    return _contours_cache[name]


def list_contours(connection: AnyConnection) -> list[dict[str, Any]]:
    shipped_parameters = {
        "name": load_default_contours().name,
        "description": load_default_contours().description,
    }
    return fetch_dicts(connection, read_query("contours"), shipped_parameters)


def _lock_parameter_sets(connection: AnyConnection, table: str) -> None:
    execute_statement(connection, f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")


def _activate_row(connection: AnyConnection, table: str, name: str) -> None:
    """Set `in_use` in the row `name` of `table` only. Its unique index requires two statements."""
    execute_statement(connection, f"UPDATE {table} SET in_use = false WHERE in_use")
    execute_statement(
        connection, f"UPDATE {table} SET in_use = true WHERE name = :name", {"name": name}
    )


def _list_stored_contour_names(connection: AnyConnection) -> list[str]:
    return fetch_values(connection, "SELECT name FROM contours")


def _load_matching_reference(connection: AnyConnection, condition: str, name: str) -> HbosReference:
    """Return the reference that meets the SQL `condition`, which may use the parameter `name`."""
    query = f"SELECT id, name, description, density FROM hbos_references WHERE {condition}"
    rows = fetch_rows(connection, query, {"name": name})
    if not rows:
        raise NotFoundError(f"{name}: no such reference. See `valdb reference list`.")
    (row,) = rows
    density = np.frombuffer(row.density, _DENSITY_DTYPE).reshape(HISTOGRAM_SHAPE)
    return HbosReference(row.name, row.description, density, row.id)
