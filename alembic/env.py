"""Alembic's entry point. `valdb db upgrade` passes a connection; `alembic` opens the archive's."""

import json
from typing import Any

from alembic import context
from alembic.operations import Operations
from sqlalchemy import Connection, func, select

from valdb.archive import migrating, schema
from valdb.archive.tables import ResolutionRange, metadata
from valdb.checks.registry import CHECK_COLUMNS
from valdb.postgres import roles
from valdb.postgres.connection import make_engine, open_transaction
from valdb.postgres.sessions import resolve_server_url


def include_name(name: str | None, kind: str, parents: Any) -> bool:
    """Exclude from autogenerate the tables of the job queue and of users."""
    return kind != "table" or name in metadata.tables


def run_migrations(connection: Connection) -> None:
    """Run the migrations and, at the latest revision, install the views and the reader role."""
    connection.dialect.ischema_names["resolution_range"] = ResolutionRange  # type: ignore[attr-defined]
    context.configure(
        connection=connection,
        target_metadata=metadata,
        version_table=schema.VERSION_TABLE,
        include_name=include_name,
    )
    context.run_migrations()
    if schema.get_schema_revision(connection) == schema.list_schema_revisions()[-1]:
        with Operations.context(context.get_context()):
            migrating.block_everyone()
        descriptions = json.dumps({column.name: column.description for column in CHECK_COLUMNS})
        connection.execute(select(func.set_config("valdb.meanings", descriptions, True)))
        schema.install_sql_definitions(connection)
        roles.install_reader_role(connection, schema.list_schema_object_names())


if supplied_connection := context.config.attributes.get("connection"):
    run_migrations(supplied_connection)
else:
    with open_transaction(make_engine(resolve_server_url())) as new_connection:
        run_migrations(new_connection)
