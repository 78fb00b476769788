"""Refresh the cached summaries, from which the archive-wide views and statistics are computed.

Entries are summarized in blocks of consecutive IDs. Each view `block_SUMMARY` reads a block from
the table `cached_SUMMARY`, or computes it if a trigger has marked it stale. A refresh therefore
changes only the time that a query takes, and may be skipped or interrupted at any point.
"""

from sqlalchemy import Engine, func, select

from valdb.postgres.connection import open_transaction


def refresh_summary_cache(engine: Engine) -> None:
    """Cache every stale block, unless another transaction is changing the cache."""
    # Each statement commits by itself, so a suspended process holds no lock.
    with open_transaction(engine.execution_options(isolation_level="AUTOCOMMIT")) as connection:
        while connection.scalar(select(func.refresh_cached_block())):
            pass
