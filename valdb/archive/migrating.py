"""Table locks and progress messages for migrations of an archive that is in use.

Lock a table through this module before altering it. Locks are held until the upgrade ends. Released
migrations import these functions by name.
"""

from alembic import op

from valdb.archive import schema
from valdb.archive.tables import metadata
from valdb.postgres import locks


def tell(message: str) -> None:
    """Send `message` to the callback of `valdb db upgrade` or `valdb db restore`."""
    config = op.get_context().config
    if config and (on_message := config.attributes.get("on_message")):
        on_message(message)


def block_writers(*tables: str) -> None:
    """Lock `tables` against writes, after waiting for current writers. Reads continue."""
    locks.lock_relations(op.get_bind(), tables, locks.BLOCK_WRITES, tell)


def block_everyone(*former_tables: str) -> None:
    """Lock all of valdb's views and tables against reads and writes. Call this after slow steps.

    `former_tables` are additional tables that tables.py no longer declares.
    """
    # A query locks its outermost view first; the same order prevents deadlocks.
    outermost_first = reversed(schema.load_sql_definitions())
    names = [*outermost_first, *metadata.tables, *former_tables]
    locks.lock_relations(op.get_bind(), names, locks.BLOCK_ALL_ACCESS, tell)
