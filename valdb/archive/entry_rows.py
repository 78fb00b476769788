"""Read the rows of a stored entry, without SQLAlchemy. `entry_storage` and `results` write them."""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from valdb.checks.check_input import RESIDUE_ID_COLUMNS
from valdb.checks.records import ColumnArrays, ColumnDefinition, Finding, TableRows
from valdb.checks.registry import CHECK_COLUMNS
from valdb.errors import NotFoundError
from valdb.formats.files import sanitize_text
from valdb.formats.identifiers import normalize_entry_name
from valdb.postgres.queries import (
    AnyConnection,
    Row,
    driver,
    fetch_dicts,
    fetch_rows,
    fetch_value,
    fetch_values,
)

EntryRow: TypeAlias = Row
"""A row of the table `entries`."""

METADATA_FIELD_BY_CHAIN_COLUMN = {
    "uniprot": "uniprot",
    "molecule": "molecules",
    "organism": "organisms",
}
SORT_COLUMNS_BY_TABLE = {
    "check_runs": ("name",),
    "entry_interfaces": ("chain", "partner_chain"),
    "hbos_summaries": ("all_chains", "distinct_chains", "first_chain"),
    "region_summaries": ("region",),
    **dict.fromkeys(("entry_components", "membranes", "traces"), ("position",)),
    **dict.fromkeys(
        ("density_components", "wwpdb_components"), ("number", "chain", "insertion", "residue")
    ),
}
"""The primary key after `entry_id`, of the tables in which an entry has several rows."""

_VERSION_PATTERN = re.compile(r"(.+)@([0-9]{1,9})")
_TEXT_ID_COLUMNS = tuple(name for name in RESIDUE_ID_COLUMNS if name != "number")
_BOOLEAN_COLUMNS = {column.name for column in CHECK_COLUMNS if column.type == "boolean"}

_SELECT_NAME_WITH_EXTENSION = (
    "SELECT name FROM entries WHERE starts_with(lower(name), lower(:identifier || '.')) LIMIT 1"
)
_HAS_PENDING_CHANGES = (
    "SELECT EXISTS (SELECT FROM changed_sequences) OR EXISTS (SELECT FROM stale_proteins)"
)


def get_entry(connection: AnyConnection, name: str, version: int | None) -> EntryRow | None:
    """Return `version` of entry `name`, or for None its current version; None if it is missing."""
    condition = "is_current" if version is None else "version = :version"
    query = f"SELECT * FROM entries WHERE name = :name AND {condition}"
    return next(iter(fetch_rows(connection, query, {"name": name, "version": version})), None)


def get_current_entry(connection: AnyConnection, name: str) -> EntryRow | None:
    return get_entry(connection, name, None)


def require_entry(
    connection: AnyConnection, identifier: str, version: int | None = None
) -> EntryRow:
    """Return `version` (default: current) of `identifier`, or raise `NotFoundError`.

    `identifier` is a PDB ID in any form, or the name of a local model.
    """
    if entry := get_entry(connection, normalize_entry_name(identifier), version):
        return entry
    if version is not None:
        latest = require_entry(connection, identifier).version
        raise NotFoundError(f"{identifier}: no version {version}; the latest is {latest}.")
    if find_entry(connection, identifier):
        raise NotFoundError(
            f"{identifier}: this names a version, and the command changes whole entries. "
            "Give the name without @."
        )
    local_name = fetch_value(connection, _SELECT_NAME_WITH_EXTENSION, {"identifier": identifier})
    remedy = (
        f"There is a local model {local_name}." if local_name else "Add it with `valdb ingest`."
    )
    raise NotFoundError(f"{identifier}: no such entry in the archive. {remedy}")


def find_entry(connection: AnyConnection, target: str) -> EntryRow | None:
    """Return the current version of the entry `target`, or the version that NAME@2 denotes."""
    identifier, version = _parse_target(connection, sanitize_text(target))
    return get_entry(connection, normalize_entry_name(identifier), version)


def resolve_entry(connection: AnyConnection, target: str, version: int | None = None) -> EntryRow:
    """Like `require_entry`, but without `version`, `target` may name one as NAME@2."""
    if version is None:
        target, version = _parse_target(connection, target)
    return require_entry(connection, target, version)


def _parse_target(connection: AnyConnection, target: str) -> tuple[str, int | None]:
    """Return the identifier and any version in `target`. An entry may itself be named NAME@2."""
    match = _VERSION_PATTERN.fullmatch(target)
    if match and not get_current_entry(connection, normalize_entry_name(target)):
        return match[1], int(match[2])
    return target, None


def list_entry_versions(connection: AnyConnection, name: str) -> list[int]:
    """Return the version numbers of entry `name`, ascending. The last is current."""
    query = "SELECT version FROM entries WHERE name = :name ORDER BY version"
    return fetch_values(connection, query, {"name": name})


def list_matching_entries(connection: AnyConnection, condition: str) -> list[str]:
    """Return the names of the current entries that meet the SQL `condition`, oldest first."""
    query = f"SELECT name FROM entries WHERE is_current AND ({condition}) ORDER BY id"
    return fetch_values(connection, query)


def evaluate_conditions(
    connection: AnyConnection, entry: EntryRow, conditions: Sequence[str]
) -> list[bool]:
    """Return whether `entry` meets each of the SQL `conditions` on `entries`."""
    query = f"SELECT ARRAY[{', '.join(conditions)}]::boolean[] FROM entries WHERE id = {entry.id}"
    return list(map(bool, fetch_value(connection, query)))


def has_pending_changes(connection: AnyConnection) -> bool:
    """Return whether any change still awaits clustering or a comparison of registers."""
    return bool(fetch_value(connection, _HAS_PENDING_CHANGES))


def load_chain_metadata(connection: AnyConnection, entry_id: int) -> dict[str, Any]:
    """Return the fields of `Metadata` that map chain names to values, in file order."""
    columns = ", ".join(METADATA_FIELD_BY_CHAIN_COLUMN)
    query = f"SELECT name, {columns} FROM chains WHERE entry_id = :id ORDER BY position"
    rows = fetch_dicts(connection, query, {"id": entry_id})
    return {
        field: {row["name"]: row[column] for row in rows if row[column]}
        for column, field in METADATA_FIELD_BY_CHAIN_COLUMN.items()
    }


def load_source_content(connection: AnyConnection, entry_id: int) -> bytes:
    """Return the unmodified bytes of the source file of `entry_id`."""
    query = "SELECT content FROM sources WHERE entry_id = %s"
    row = driver(connection).execute(query, [entry_id], binary=True).fetchone()
    if row is None:
        raise NotFoundError(
            "the archive has its scores but not its file. "
            "Run `valdb remove` on it, and ingest the file again."
        )
    content: bytes = row[0]
    return content


def load_entry_rows(connection: AnyConnection, entry_id: int, table_name: str) -> TableRows:
    """Return the rows of `entry_id` in `table_name`, in primary key order."""
    key = ", ".join(("entry_id", *SORT_COLUMNS_BY_TABLE.get(table_name, ())))
    query = f"SELECT * FROM {table_name} WHERE entry_id = :id ORDER BY {key}"
    return fetch_dicts(connection, query, {"id": entry_id})


def load_findings(connection: AnyConnection, entry_id: int) -> list[Finding]:
    """Return the stored findings of `entry_id`, unsorted."""
    query = "SELECT * FROM entry_findings WHERE entry_id = :id"
    return list(map(Finding.from_row, fetch_dicts(connection, query, {"id": entry_id})))


def load_residue_columns(connection: AnyConnection, entry_id: int) -> ColumnArrays:
    """Return the stored columns of `entry_id`, with encoded labels."""
    return _fetch_residue_columns(
        connection, "residues", entry_id, [column.name for column in CHECK_COLUMNS], []
    )


def load_decoded_residue_columns(
    connection: AnyConnection, entry_id: int, columns: Collection[ColumnDefinition]
) -> ColumnArrays:
    """Return `columns` of `entry_id` from the view `residue_versions`, with labels as text."""
    label_names = [column.name for column in columns if column.type == "label"]
    numeric_names = [column.name for column in columns if column.type != "label"]
    return _fetch_residue_columns(
        connection, "residue_versions", entry_id, numeric_names, label_names
    )


def _fetch_residue_columns(
    connection: AnyConnection,
    relation: str,
    entry_id: int,
    numeric_names: list[str],
    label_names: list[str],
) -> ColumnArrays:
    """Return the ID columns, `numeric_names` and `label_names` of `entry_id` from `relation`.

    Residues with equal labels are aggregated into one row, with one packed value per column, so
    that Python does not loop over residues.
    """
    casts = (
        f"{name}::integer::real" if name in _BOOLEAN_COLUMNS else f"{name}::real"
        for name in numeric_names
    )
    expressions = [
        *(f"string_agg(int4send({name}), '')" for name in ("position", "number")),
        *(f"string_agg(float4send(coalesce({cast}, 'NaN')), '')" for cast in casts),
        *(f"json_agg({name})" for name in _TEXT_ID_COLUMNS),
        *label_names,
    ]
    statement = f"""
        SELECT {", ".join(expressions)} FROM {relation} WHERE entry_id = %s
        GROUP BY {", ".join(("entry_id", *label_names))}
    """
    groups = driver(connection).execute(statement.encode(), [entry_id], binary=True).fetchall()
    names = "position", "number", *numeric_names, *_TEXT_ID_COLUMNS, *label_names
    parts = {name: [group[index] for group in groups] for index, name in enumerate(names)}

    def unpack_column(name: str, dtype: str) -> NDArray[Any]:
        return np.frombuffer(b"".join(parts[name]), dtype)

    group_sizes = list(map(len, parts["chain"]))
    columns: dict[str, NDArray[Any]] = {
        "number": unpack_column("number", ">i4").astype(int),
        **{
            name: np.array(list(chain.from_iterable(parts[name])), str) for name in _TEXT_ID_COLUMNS
        },
        **{name: np.array(parts[name], object).repeat(group_sizes) for name in label_names},
        **{name: unpack_column(name, ">f4").astype(np.float32) for name in numeric_names},
    }
    order = np.argsort(unpack_column("position", ">i4"))
    return {name: values[order] for name, values in columns.items()}
