"""The location of the archive: a configured URL, or the embedded server's home directory."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import platformdirs

from valdb.errors import DatabaseError

URL_VARIABLE = "VALDB_DATABASE_URL"
HOME_VARIABLE = "VALDB_HOME"
SUPERUSER = "valdb"
SOCKET_PORT = 5432  # only a part of the socket's name
SOCKET_FILE_NAME = f".s.PGSQL.{SOCKET_PORT}"

_MAX_SOCKET_DIRECTORY_BYTES = 85  # with .s.PGSQL.65535, within every system's sun_path


def get_configured_url() -> str | None:
    return os.environ.get(URL_VARIABLE, "").strip() or None


def is_archive_present() -> bool:
    """Return whether a URL is configured or an embedded archive exists, without creating one."""
    return bool(get_configured_url()) or HomeDirectory.from_environment().has_archive


@dataclass(frozen=True)
class HomeDirectory:
    """The paths of an embedded server under VALDB_HOME."""

    path: Path

    @classmethod
    def from_environment(cls) -> "HomeDirectory":
        path = os.environ.get(HOME_VARIABLE) or platformdirs.user_data_path("valdb")
        return cls(Path(path).expanduser().resolve())

    @classmethod
    def from_socket_directory(cls, directory: str) -> "HomeDirectory | None":
        """Return the home whose server listens in `directory`, or None."""
        for home in (cls(Path(directory).parent), cls.from_environment()):
            if (
                os.path.lexists(home.lock_path)
                and home.has_archive
                and home.socket_directory == Path(directory)
            ):
                return home
        return None

    @property
    def lock_path(self) -> Path:
        """The file that is locked while the server is started or stopped."""
        return self.path / "server.lock"

    @property
    def cluster_directory(self) -> Path:
        """The directory of the data, log and socket, private to the server's account."""
        return self.path / "postgres"

    @property
    def data_directory(self) -> Path:
        return self.cluster_directory / "data"

    @property
    def has_archive(self) -> bool:
        return os.path.exists(self.data_directory)  # noqa: PTH110 (Path.exists may raise)

    @property
    def socket_directory(self) -> Path:
        """The cluster directory, or one in /tmp if libpq cannot use that path for a socket."""
        path = os.fsencode(self.cluster_directory)
        if len(path) <= _MAX_SOCKET_DIRECTORY_BYTES and not re.search(rb'[,"]', path):
            return self.cluster_directory
        directory = Path("/tmp") / f"valdb-{os.geteuid()}-{hashlib.sha256(path).hexdigest()[:16]}"
        if os.path.lexists(directory) and self.cluster_directory.exists():
            status = directory.lstat()
            if status.st_uid != self.cluster_directory.stat().st_uid or status.st_mode & 0o077:
                raise DatabaseError(
                    f"{directory}: another user could access this directory. Remove it."
                )
        return directory

    @property
    def url(self) -> str:
        host = quote(os.fsencode(self.socket_directory))
        return f"postgresql://{SUPERUSER}@/postgres?host={host}&port={SOCKET_PORT}"
