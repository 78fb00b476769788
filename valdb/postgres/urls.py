"""Parse, redact and probe database URLs."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from valdb.errors import DatabaseError
from valdb.postgres.home import SUPERUSER, URL_VARIABLE, HomeDirectory

CONNECT_TIMEOUT_SECONDS = 10
# libpq's password, sslpassword and oauth_client_secret. Only a URL's values end at an &.
_SECRET_OPTION_PATTERN = (
    r"(?<=[?&])\w*(password|secret)=[^&]*&?"
    r"|(?<=\s)\w*(password|secret)\s*=\s*('(\\.|[^'\\])*'|(\\.|\S)*)"
)


def build_conninfo(url: str) -> str:
    """Return libpq's connection string for `url`, which is in libpq's or SQLAlchemy's form."""
    scheme, separator, address = url.partition("://")
    try:
        options = conninfo_to_dict(scheme.partition("+")[0] + separator + address)
    except (psycopg.Error, UnicodeError):
        options = None  # libpq's message would quote the password
    if not options or _has_unescaped_password(options):
        raise DatabaseError(
            f"{URL_VARIABLE}: not of the form postgresql://user:password@host:port/database. "
            "Percent-encode any @, / or % in the password."
        )
    defaults = {"connect_timeout": CONNECT_TIMEOUT_SECONDS, "application_name": "valdb"}
    return make_conninfo(**{**defaults, **options, "client_encoding": "utf8"})  # type: ignore[arg-type]


def _has_unescaped_password(options: dict[str, Any]) -> bool:
    """Return whether an unescaped @ or / put password text in options that errors would show."""
    host, port, database = (str(options.get(name, "")) for name in ("host", "port", "dbname"))
    return "@" in host.partition("/")[0] + database or bool(port.strip("0123456789,"))


def redact_password(url: str) -> str:
    """Return `url` without its password and other secrets."""
    url = re.sub(r"(://[^:/@]*):[^/]*@", r"\1@", url)
    return re.sub(_SECRET_OPTION_PATTERN, "", f" {url}").strip(" ?&")


def is_reachable(url: str) -> bool:
    """Return whether a server accepts connections at `url`."""
    return psycopg.pq.PGconn.ping(build_conninfo(url).encode()) == psycopg.pq.Ping.OK


def find_embedded_home(url: str) -> HomeDirectory | None:
    """Return the home of the embedded server if `url` connects as its superuser, or else None."""
    options = conninfo_to_dict(build_conninfo(url))
    return (
        HomeDirectory.from_socket_directory(str(options.get("host")))
        if options.get("user") == SUPERUSER
        else None
    )
