"""Schema revisions, migrations, and the installation of views and functions.

Every command checks the revision, so SQLAlchemy and Alembic are imported only to migrate.
"""

import re
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from valdb.errors import DatabaseError
from valdb.postgres import roles
from valdb.postgres.locks import MessageCallback
from valdb.postgres.queries import SQL_DIRECTORY, AnyConnection, driver, fetch_value
from valdb.postgres.sessions import SessionPool, enable_client_disconnect_check

if TYPE_CHECKING:
    from sqlalchemy import Engine

VERSION_TABLE = "valdb_version"

# Not a package, because an __init__.py would shadow Alembic itself.
MIGRATIONS_DIRECTORY = SQL_DIRECTORY.with_name("migrations")

_COMMENT_OR_STRING_PATTERN = re.compile(r"--.*|'[^']*'")


def list_schema_revisions() -> list[str]:
    """Return the revisions of all migrations, oldest first."""
    return sorted(path.name[:4] for path in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))


def get_schema_revision(connection: AnyConnection) -> str | None:
    if fetch_value(connection, f"SELECT to_regclass('{VERSION_TABLE}')") is None:
        return None
    revision: str | None = fetch_value(connection, f"SELECT version_num FROM {VERSION_TABLE}")
    return revision


def require_current_schema(sessions: SessionPool) -> None:
    """Create the schema in the database of `sessions` if it is missing; reject another revision."""
    with sessions.open_transaction() as session:
        revision = get_schema_revision(session)
    if revision is None:
        from valdb.postgres.connection import open_temporary_engine

        with open_temporary_engine(sessions.url) as engine:
            upgrade_schema(engine)
    elif revision != list_schema_revisions()[-1]:
        _reject_newer_revision(revision)
        raise DatabaseError(
            f"the archive has format {revision} and this valdb needs "
            f"{list_schema_revisions()[-1]}. Run `valdb db upgrade`."
        )


def upgrade_schema(
    engine: "Engine", target: str = "head", on_message: MessageCallback | None = None
) -> None:
    """Migrate to `target` in one transaction, so that a failure leaves the archive unchanged."""
    from alembic import command
    from alembic.config import Config

    from valdb.archive import references
    from valdb.postgres.connection import open_transaction

    with open_transaction(engine) as connection:
        if get_schema_revision(connection) != list_schema_revisions()[-1]:
            enable_client_disconnect_check(connection)
            key = f"hashtext('{VERSION_TABLE}'), 0"
            if (
                not fetch_value(connection, f"SELECT pg_try_advisory_xact_lock({key})")
                and on_message
            ):
                on_message("Waiting for another upgrade to end.")
            fetch_value(connection, f"SELECT pg_advisory_xact_lock({key})")
        revision = get_schema_revision(connection)
        if revision == list_schema_revisions()[-1]:
            roles.install_reader_role(connection, list_schema_object_names())
            return
        _reject_newer_revision(revision)
        config = Config(
            attributes={"connection": connection, "on_message": on_message if revision else None}
        )
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
        command.upgrade(config, target)
        references.install_shipped_reference(connection)
        if revision is None and target == "head":
            references.activate_selected_contours(connection)
    if revision and target == "head":
        # This loads Numba, which opening an archive does not need.
        from valdb.archive import cross_entry_findings

        if on_message and cross_entry_findings.needs_cross_entry_refresh(engine):
            on_message(
                "Updating register findings. If this is interrupted, `valdb score` finishes it."
            )
        cross_entry_findings.refresh_cross_entry_findings(engine)


def load_sql_definitions() -> dict[str, bytes]:
    """Return the SQL of the functions and views in sql/ by name, in dependency order."""
    from valdb.archive import views

    definitions = {
        path.stem: expand(path.read_text("utf-8"))
        for directory, expand in (("functions", str), ("views", views.expand_placeholders))
        for path in sorted((SQL_DIRECTORY / directory).glob("*.sql"))
    }
    # Each file is named after its object, so the identifiers in its code give its dependencies.
    dependencies = {
        name: set(re.findall(r"\w+", _COMMENT_OR_STRING_PATTERN.sub("", sql)))
        & (definitions.keys() - {name})
        for name, sql in definitions.items()
    }
    ordered_names = TopologicalSorter(dependencies).static_order()
    return {name: definitions[name].encode() for name in ordered_names}


def list_schema_object_names() -> list[str]:
    """Return the names of valdb's tables, views and functions, except those of the job queue."""
    from valdb.archive import tables

    return [VERSION_TABLE, *tables.metadata.tables, *load_sql_definitions()]


def install_sql_definitions(connection: AnyConnection) -> None:
    """Create or replace all functions and views. None is dropped, so dependent views survive."""
    for definition in load_sql_definitions().values():
        driver(connection).execute(definition)


def _reject_newer_revision(revision: str | None) -> None:
    if revision is not None and revision not in list_schema_revisions():
        raise DatabaseError(
            f"the archive has format {revision}, newer than this valdb's "
            f"{list_schema_revisions()[-1]}. Install a newer valdb."
        )
