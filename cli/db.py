"""`valdb db`: server control, backup, restore and schema upgrade."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

import valdb
from valdb.cli import options
from valdb.cli.console import print_message
from valdb.errors import ValdbError

if TYPE_CHECKING:
    from valdb.postgres.home import HomeDirectory

commands = click.Group("db", help="The database server.")

PASSWORD_VARIABLE = "VALDB_READER_PASSWORD"


@commands.command("url")
def print_url() -> None:
    """Print the archive's URL, without a password, for psql and other clients."""
    from valdb.postgres.sessions import resolve_server_url
    from valdb.postgres.urls import redact_password

    valdb.Archive().close()
    print(redact_password(resolve_server_url()))


@commands.command("start")
@click.option(
    "--port",
    type=click.IntRange(min=1024, max=65535),
    help="Also accept the read-only role on this loopback TCP port.",
)
def start_server(port: int | None) -> None:
    """Start the embedded server and initialize the archive. Other commands do so as needed."""
    if port is None:
        valdb.Archive().close()
        return
    from valdb.postgres import server
    from valdb.postgres.connection import open_transaction
    from valdb.postgres.roles import can_reader_log_in, get_reader_role_name

    home = _require_embedded_home("opens a port only on")
    with valdb.Archive() as archive:
        server.open_tcp_port(home, port)
        with open_transaction(archive.engine) as connection:
            role, has_password = get_reader_role_name(connection), can_reader_log_in(connection)
    print(f"postgresql://{role}@{server.LOOPBACK_ADDRESS}:{port}/postgres")
    if not has_password or os.environ.get(PASSWORD_VARIABLE):
        _set_reader_password()


@commands.command("stop")
def stop_server() -> None:
    """Stop the embedded server."""
    from valdb.postgres import server

    print_message(
        "Stopped."
        if server.stop_server(_require_embedded_home("stops only"))
        else "It was not running."
    )


def _require_embedded_home(action: str) -> "HomeDirectory":
    from valdb.postgres.home import URL_VARIABLE, HomeDirectory, get_configured_url

    if get_configured_url():
        raise ValdbError(f"{URL_VARIABLE} is set, and valdb {action} its own server. Unset it.")
    return HomeDirectory.from_environment()


@commands.command("reader")
def set_reader_password() -> None:
    """Set the read-only role's password to VALDB_READER_PASSWORD, or print a generated one."""
    _set_reader_password()


def _set_reader_password() -> None:
    import secrets

    configured_password = os.environ.get(PASSWORD_VARIABLE)
    password = configured_password or secrets.token_hex(16)
    with valdb.Archive() as archive:
        print(f"user: {archive.allow_reader(password)}")
    if not configured_password:
        print(f"password: {password}")


@commands.command("backup")
@click.argument("file", type=options.PATH)
def create_backup(file: Path) -> None:
    """Write the archive to a new file. Ingests and workers can keep running."""
    from valdb.archive.backup import backup_archive
    from valdb.postgres.home import is_archive_present
    from valdb.postgres.sessions import resolve_server_url

    if not is_archive_present():
        raise ValdbError("there is no archive here to back up. Check VALDB_HOME.")
    backup_archive(resolve_server_url(), file)
    print_message(f"{file}: {file.stat().st_size / 1e6:,.1f} MB written.")


@commands.command("restore")
@click.argument("file", type=options.PATH)
def restore_backup(file: Path) -> None:
    """Restore a backup into an empty archive."""
    from valdb.archive.backup import restore_archive
    from valdb.postgres.sessions import resolve_server_url

    restore_archive(resolve_server_url(), file, print_message)
    print_message(f"{file}: restored.")


@commands.command("upgrade")
def upgrade_archive() -> None:
    """Upgrade the archive to the schema of this valdb version."""
    from valdb.archive import schema
    from valdb.postgres.connection import make_engine
    from valdb.postgres.sessions import resolve_server_url

    schema.upgrade_schema(make_engine(resolve_server_url()), on_message=print_message)
    print_message(f"The archive has format {schema.list_schema_revisions()[-1]}.")
