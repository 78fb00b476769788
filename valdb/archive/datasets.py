"""Datasets: named sets of entries, by rule or by list."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from valdb.errors import NotFoundError, UsageError, ValdbError
from valdb.formats.header import EXPERIMENTAL_METHODS, select_primary_method
from valdb.formats.identifiers import parse_pdb_id, validate_name
from valdb.postgres.queries import (
    AnyConnection,
    Row,
    execute_statement,
    fetch_dicts,
    fetch_rows,
    fetch_value,
    fetch_values,
    read_query,
)

ChainSelection = Literal["first", "distinct", "all"]

# A pair of limits that are both NULL gives NULL, which also matches entries without a value.
_INSERT_DATASET = """
    INSERT INTO datasets (name, chains, listed, method, resolution, deposited)
    VALUES (
        :name, :chains, :listed, :method,
        nullif(resolution_range(:min_resolution, :max_resolution, '[]'), '(,)'),
        nullif(daterange(:deposited_from, :deposited_to, '[]'), '(,)')
    )
    ON CONFLICT DO NOTHING RETURNING id
"""
_INSERT_MEMBERS = """
    INSERT INTO dataset_lists (dataset_id, entry) SELECT :id, unnest(CAST(:entries AS text[]))
"""


@dataclass(frozen=True)
class DatasetRule:
    """The filters that define a dataset. Limits are inclusive; None means no limit."""

    method: str | None = None
    min_resolution: float | None = None
    max_resolution: float | None = None
    deposited_from: date | None = None
    deposited_to: date | None = None


def add_dataset(
    connection: AnyConnection,
    name: str,
    rule: DatasetRule,
    ids: Collection[str] | None,
    chains: ChainSelection,
) -> None:
    """Create the dataset `name`. `ids` may include entries that are not yet stored."""
    validate_name(name)
    resolutions = (rule.min_resolution, rule.max_resolution)
    dates = (rule.deposited_from, rule.deposited_to)
    limits: list[tuple[Any, Any]] = [resolutions, dates]
    for low, high in limits:
        if None not in (low, high) and low > high:
            raise UsageError(f"{name}: nothing lies from {low} up to {high}. Swap the two limits.")
    row = {
        **vars(rule),
        "name": name,
        "chains": chains,
        "listed": ids is not None,
        "method": _resolve_method(connection, rule.method) if rule.method else None,
    }
    dataset_id = fetch_value(connection, _INSERT_DATASET, row)
    if dataset_id is None:
        raise ValdbError(f"{name}: this dataset exists. Remove it first, or choose another name.")
    if ids:
        execute_statement(
            connection, _INSERT_MEMBERS, {"id": dataset_id, "entries": sorted(set(ids))}
        )


def _resolve_method(connection: AnyConnection, method_name: str) -> str:
    """Return the wwPDB method, or the method of a stored entry, that `method_name` denotes."""
    method = select_primary_method([method_name])
    if method in EXPERIMENTAL_METHODS:
        return method
    stored_methods = set(
        filter(None, fetch_values(connection, "SELECT DISTINCT method FROM entries"))
    )
    if method is None or method not in stored_methods:
        choices = ", ".join(
            [
                "xray",
                "em",
                "nmr",
                *EXPERIMENTAL_METHODS,
                *sorted(stored_methods - set(EXPERIMENTAL_METHODS)),
            ]
        )
        raise UsageError(f"{method_name}: no such method. Choose from {choices}.")
    return method


def require_dataset(connection: AnyConnection, name: str) -> Row:
    """Return the row of the dataset `name`, or raise `NotFoundError`."""
    rows: list[Row] = fetch_rows(
        connection, "SELECT * FROM datasets WHERE name = :name", {"name": name}
    )
    if not rows:
        raise NotFoundError(f"{name}: no such dataset. See `valdb dataset list`.")
    return rows[0]


def is_in_dataset_list(connection: AnyConnection, entry: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM dataset_lists WHERE entry = :entry)"
    return bool(fetch_value(connection, query, {"entry": entry}))


def remove_dataset(connection: AnyConnection, name: str) -> None:
    parameters = {"id": require_dataset(connection, name).id}
    execute_statement(connection, "DELETE FROM datasets WHERE id = :id", parameters)


def list_datasets(connection: AnyConnection) -> list[dict[str, Any]]:
    return fetch_dicts(connection, read_query("datasets"))


def load_dataset_pdb_ids(connection: AnyConnection, dataset: str) -> set[str]:
    """Return the PDB IDs in the ID list of `dataset`."""
    dataset_row = require_dataset(connection, dataset)
    if not dataset_row.listed:
        raise ValdbError(f"{dataset}: this dataset has no ID list. Add one with --ids.")
    query = "SELECT entry FROM dataset_lists WHERE dataset_id = :id"
    return set(filter(parse_pdb_id, fetch_values(connection, query, {"id": dataset_row.id})))
