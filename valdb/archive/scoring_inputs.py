"""The lifetime of stored restraint dictionaries and custom QMEANBrane models.

Each is in use while an entry version or a job refers to its key, or a running command locks it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import Engine, delete, text
from sqlalchemy.exc import DBAPIError

from valdb.archive import tables
from valdb.archive.qmeanbrane_models import store_qmeanbrane_model
from valdb.archive.restraint_dictionaries import store_dictionaries
from valdb.formats.restraints import RestraintDictionary
from valdb.postgres.connection import load_query, open_transaction
from valdb.qmeanbrane.parameters import QualityModel

# The hash seed 1 separates these locks from those of entry names.
_LOCK_KEYS_SHARED = text(
    "SELECT pg_advisory_xact_lock_shared(hashtextextended(key, 1)) "
    "FROM unnest(CAST(:keys AS text[])) AS key"
)
_TRY_LOCK_KEY = text("SELECT pg_try_advisory_xact_lock(hashtextextended(:key, 1))")


@contextmanager
def retain_scoring_inputs(
    engine: Engine, model: QualityModel | None, dictionaries: Sequence[RestraintDictionary] = ()
) -> Iterator[tuple[str | None, tuple[str, ...]]]:
    """Store `model` and `dictionaries`, yield their keys, and prevent their deletion until exit."""
    keys = [dictionary.key for dictionary in dictionaries] + ([model.name] if model else [])
    if not keys:
        yield None, ()
        return
    with open_transaction(engine) as lock_connection:
        lock_connection.execute(_LOCK_KEYS_SHARED, {"keys": keys})
        with open_transaction(engine) as connection:
            model_key = store_qmeanbrane_model(connection, model) if model else None
            dictionary_keys = store_dictionaries(connection, dictionaries)
        try:
            yield model_key, dictionary_keys
        finally:
            with suppress(DBAPIError):  # the server may have restarted during a long command
                lock_connection.rollback()


def delete_unused_scoring_inputs(engine: Engine) -> None:
    """Delete the dictionaries and custom models that are not in use. This waits for no command."""
    query = load_query("unused_scoring_inputs")
    with open_transaction(engine) as connection:
        locked_keys = {
            key
            for key in connection.scalars(query).all()
            if connection.scalar(_TRY_LOCK_KEY, {"key": key})
        }
        # A command may have added a reference and ended between the query and the lock.
        if keys := locked_keys and locked_keys.intersection(connection.scalars(query)):
            for column in (tables.restraint_dictionaries.c.key, tables.qmeanbrane_models.c.name):
                connection.execute(delete(column.table).where(column.in_(keys)))
