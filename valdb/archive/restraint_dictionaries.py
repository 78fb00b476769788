"""Storage of restraint dictionaries, which `entries.restraints` and queued jobs refer to by key."""

from collections.abc import Iterable, Sequence

from valdb.errors import prefix_errors
from valdb.formats.restraints import RestraintDictionary
from valdb.postgres.queries import (
    AnyConnection,
    execute_statement,
    fetch_rows,
    fetch_value,
)

_INSERT_DICTIONARY = """
    INSERT INTO restraint_dictionaries (key, file_name, content) VALUES (:key, :file_name, :content)
    ON CONFLICT DO NOTHING
"""


def store_dictionaries(
    connection: AnyConnection, dictionaries: Sequence[RestraintDictionary]
) -> tuple[str, ...]:
    """Store those of `dictionaries` that the archive lacks, and return the keys of all."""
    rows = {
        dictionary.key: {"file_name": dictionary.file_name, "content": dictionary.content}
        for dictionary in dictionaries
    }
    for key, row in sorted(rows.items()):  # a fixed order prevents deadlocks
        execute_statement(connection, _INSERT_DICTIONARY, {"key": key, **row})
    return tuple(rows)


def fetch_dictionaries(
    connection: AnyConnection, keys: Iterable[str] | None
) -> tuple[RestraintDictionary, ...]:
    """Return the stored dictionaries with `keys`, in that order."""
    return tuple(_fetch_dictionary(connection, key) for key in keys or ())


def fetch_file_names(connection: AnyConnection, keys: Iterable[str] | None) -> list[str]:
    """Return the file names of the stored dictionaries with `keys`, in that order."""
    query = "SELECT file_name FROM restraint_dictionaries WHERE key = :key"
    return [fetch_value(connection, query, {"key": key}) for key in keys or ()]


def _fetch_dictionary(connection: AnyConnection, key: str) -> RestraintDictionary:
    query = "SELECT file_name, content FROM restraint_dictionaries WHERE key = :key"
    (row,) = fetch_rows(connection, query, {"key": key})
    with prefix_errors(row.file_name):
        return RestraintDictionary.from_content(row.file_name, row.content)
