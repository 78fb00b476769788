"""The embedded server: a private PostgreSQL cluster, started on first use and left running."""

import os
import pwd
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from valdb.errors import DatabaseError, ValdbError, prefix_errors
from valdb.postgres.home import (
    HOME_VARIABLE,
    SOCKET_FILE_NAME,
    SOCKET_PORT,
    SUPERUSER,
    HomeDirectory,
)
from valdb.postgres.programs import build_subprocess_options, find_program_directory
from valdb.postgres.urls import is_reachable

_PROC_DIRECTORY = Path("/proc")


# Recovery after a crash replays up to max_wal_size.
_RECOVERY_TIMEOUT_SECONDS = 600
# A killed server's backends hold its memory until they detect its exit.
_ORPHAN_EXIT_TIMEOUT_SECONDS = 10

_POSIX_SHARED_MEMORY_PATH = Path("/dev/shm")  # on Linux
_MIN_POSIX_SHARED_MEMORY_BYTES = 2 << 30  # for a few concurrent parallel joins
_STOP_MARKER_FILE_NAME = "stopped"  # distinguishes `valdb db stop` from a crash

LOOPBACK_ADDRESS = "127.0.0.1"

_SERVER_SETTINGS = f"""
listen_addresses = ''
port = {SOCKET_PORT}
shared_buffers = 1GB
work_mem = 64MB
max_wal_size = 4GB
wal_init_zero = off
random_page_cost = 1.1
jit = off
timezone = UTC
"""


class PostmasterPidFile:
    """The fields of postmaster.pid. Each is empty until a starting server has written it."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory, self._path = data_directory, data_directory / "postmaster.pid"
        lines = []
        with suppress(FileNotFoundError):
            lines = self._path.read_text(errors="replace").split("\n")
        self._pid, _, _, port, _, address, self._shared_memory_key, status = (lines + [""] * 8)[:8]
        self.tcp_port = int(port) if address else None
        self.is_ready = status.strip() == "ready"

    def is_stale_pid(self) -> bool:
        """Return whether the PID is a zombie, another program or another directory's server.

        The last case occurs in a copy of the data directory of a running server.
        """
        if not self._pid:
            return False
        with suppress(OSError):
            _, program, state, *_ = (_PROC_DIRECTORY / self._pid / "stat").read_text().split()
            if program != "(postgres)" or state == "Z":
                return True
            return not (_PROC_DIRECTORY / self._pid / "cwd").samefile(self._data_directory)
        # macOS does not show that, nor does a container to root. PostgreSQL's key for its shared
        # memory is the data directory's inode, or the next free number.
        inode = self._data_directory.stat().st_ino
        return (
            bool(self._shared_memory_key)
            and (int(self._shared_memory_key.split()[0]) - inode) % 2**32 > 16
        )

    def remove_lock_files(self) -> None:
        for lock_path in (self._path, *self._data_directory.glob(".s.PGSQL.*.lock")):
            lock_path.unlink(missing_ok=True)


def start_server(home: HomeDirectory) -> None:
    """Create the cluster in `home` if necessary, and return once it accepts connections."""
    with _lock_cluster(home) as cluster:
        if not home.has_archive:
            cluster.initialize()
        cluster.start()


def restart_crashed_server(home: HomeDirectory) -> None:
    """Start the server of `home`, unless `stop_server` stopped it."""
    with _lock_cluster(home) as cluster:
        if not (home.cluster_directory / _STOP_MARKER_FILE_NAME).exists():
            cluster.start()


def open_tcp_port(home: HomeDirectory, port: int) -> None:
    """Restart the server with TCP `port` open on loopback, until the server next stops.

    TCP connections require a password, and the superuser has none.
    """
    start_server(home)
    with _lock_cluster(home) as cluster:
        if PostmasterPidFile(home.data_directory).tcp_port == port:
            return
        cluster.stop()
        try:
            cluster.start(port)
        except DatabaseError as error:
            cluster.start()
            raise DatabaseError(f"port {port} could not be opened. Choose another.") from error


def stop_server(home: HomeDirectory) -> bool:
    """Stop the server of `home`, and return whether it was running."""
    if not home.has_archive:
        return False
    with _lock_cluster(home) as cluster:
        (home.cluster_directory / _STOP_MARKER_FILE_NAME).touch()
        return cluster.stop()


@contextmanager
def _lock_cluster(home: HomeDirectory) -> Iterator["_DatabaseCluster"]:
    """Yield the cluster of `home`, with the lock that serializes starts and stops held."""
    try:
        home.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(home.lock_path).acquire(timeout=_RECOVERY_TIMEOUT_SECONDS)
    except Timeout:
        raise DatabaseError(
            f"{home.lock_path}: another process held this lock for {_RECOVERY_TIMEOUT_SECONDS} s. "
            "Resume or end any suspended valdb command."
        ) from None
    except OSError as error:
        raise ValdbError(
            f"{home.path}: {error.strerror or error}. "
            f"Set {HOME_VARIABLE} to a directory that you can write to."
        ) from error
    with prefix_errors(home.path), lock:
        account = _get_service_account(home)
        _create_private_directory(home.cluster_directory, account)
        descriptor = os.open(home.cluster_directory, os.O_RDONLY)
        try:
            yield _DatabaseCluster(home, account, descriptor)
        finally:
            os.close(descriptor)


def _get_service_account(home: HomeDirectory) -> pwd.struct_passwd | None:
    """Return the account for the server if this process is root, which PostgreSQL rejects."""
    if os.geteuid() != 0:
        return None
    with suppress(KeyError):
        return (
            pwd.getpwuid(home.data_directory.stat().st_uid)
            if home.has_archive
            else pwd.getpwnam("postgres")
        )
    return pwd.getpwnam("nobody")


def _create_private_directory(directory: Path, account: pwd.struct_passwd | None) -> None:
    directory.mkdir(mode=0o700, exist_ok=True)
    if account and not any(directory.iterdir()):
        os.chown(directory, account.pw_uid, account.pw_gid, follow_symlinks=False)


class _DatabaseCluster:
    """The initdb and pg_ctl operations on the cluster of `home`, run as `account`."""

    def __init__(
        self, home: HomeDirectory, account: pwd.struct_passwd | None, descriptor: int
    ) -> None:
        self.home, self.account, self.directory_descriptor = home, account, descriptor
        # The service account may have no access to root's directories. It inherits the cluster
        # directory as an open descriptor, so that no parent's permissions have to change.
        descriptor_path = Path(f"/proc/self/fd/{descriptor}")
        self.directory = (
            descriptor_path if account and descriptor_path.exists() else home.cluster_directory
        )
        major_version = (
            int((home.data_directory / "PG_VERSION").read_text()) if home.has_archive else None
        )
        self.program_directory = find_program_directory(major_version, account)

    def initialize(self) -> None:
        """Run initdb in a temporary directory, so that an incomplete cluster is never used."""
        for incomplete_directory in self.home.cluster_directory.glob("unfinished-*"):
            shutil.rmtree(incomplete_directory, ignore_errors=True)
        temporary_directory = Path(
            tempfile.mkdtemp(prefix="unfinished-", dir=self.home.cluster_directory)
        )
        _create_private_directory(temporary_directory, self.account)
        result = self._run_program(
            "initdb",
            f"--pgdata={self.directory / temporary_directory.name}",
            f"--username={SUPERUSER}",
            "--encoding=UTF8",
            "--locale=C",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        )
        if result.returncode:
            raise DatabaseError(
                f"the archive could not be made: {_extract_last_error(result.stderr)}"
            )
        with (temporary_directory / "postgresql.conf").open("a") as settings_file:
            settings_file.write(_SERVER_SETTINGS)
        # An earlier home directory at this path may have left its socket link.
        (self.home.socket_directory / SOCKET_FILE_NAME).unlink(missing_ok=True)
        temporary_directory.rename(self.home.data_directory)

    def start(self, port: int | None = None) -> None:
        """Start the server, with TCP `port` if given, and wait until it accepts connections."""
        (self.home.cluster_directory / _STOP_MARKER_FILE_NAME).unlink(missing_ok=True)
        start_time = time.monotonic()
        while not self._is_reachable():
            elapsed_seconds = time.monotonic() - start_time
            is_running = self._is_running()
            pid_file = PostmasterPidFile(self.home.data_directory)
            if (
                is_running
                and pid_file.is_ready
                and not (self.home.socket_directory / SOCKET_FILE_NAME).exists()
            ):
                port, is_running = pid_file.tcp_port, not self.stop()  # its socket was deleted
            if not is_running and self._launch_postmaster(port):
                continue
            log_path = self.home.cluster_directory / "server.log"
            cause = _extract_last_error(
                log_path.read_text(errors="replace") if log_path.exists() else ""
            )
            timeout_seconds = (
                _ORPHAN_EXIT_TIMEOUT_SECONDS
                if "pre-existing" in cause or "lock file" in cause
                else 0
            )
            if elapsed_seconds >= (_RECOVERY_TIMEOUT_SECONDS if is_running else timeout_seconds):
                raise DatabaseError(f"the embedded server does not start: {cause} (see {log_path})")
            time.sleep(0.1)

    def stop(self) -> bool:
        """Stop the server, and return whether it was running."""
        if not self._is_running():
            return False
        result = self._run_pg_ctl("stop", "--mode=fast")
        if result.returncode:
            raise DatabaseError(
                f"the embedded server does not stop: {_extract_last_error(result.stderr)}"
            )
        return True

    def _is_reachable(self) -> bool:
        """Return whether the server accepts connections. Create a missing socket link first.

        The link holds a path, so it reaches the cluster now at that path, even after a move.
        """
        link = self.home.socket_directory / SOCKET_FILE_NAME
        if link.parent != self.home.cluster_directory and not os.path.lexists(link):
            _create_private_directory(link.parent, self.account)
            link.symlink_to(self.home.cluster_directory / SOCKET_FILE_NAME)
        return is_reachable(self.home.url)

    def _launch_postmaster(self, port: int | None) -> bool:
        """Run `pg_ctl start`, and return whether it succeeded.

        The server creates its socket in the data directory, with a name that includes `port`.
        """
        for directory in (self.home.socket_directory, self.home.cluster_directory):
            (directory / SOCKET_FILE_NAME).unlink(missing_ok=True)
        socket_path = f"{self.home.data_directory.name}/.s.PGSQL.{port or SOCKET_PORT}"
        (self.home.cluster_directory / SOCKET_FILE_NAME).symlink_to(socket_path)
        tcp_options = ["-h", LOOPBACK_ADDRESS, "-p", str(port)] if port else []
        options = shlex.join(
            [
                "-k",
                ".",
                f"--dynamic-shared-memory-type={_choose_shared_memory_type()}",
                *tcp_options,
            ]
        )
        log_path = self.directory / "server.log"
        return not self._run_pg_ctl("start", f"--log={log_path}", f"--options={options}").returncode

    def _is_running(self) -> bool:
        """Return whether the server is running. Remove the lock files of a stale PID."""
        if self._run_pg_ctl("status").returncode:
            return False
        pid_file = PostmasterPidFile(self.home.data_directory)
        if pid_file.is_stale_pid() and not self._is_reachable():
            pid_file.remove_lock_files()
            return False
        return True

    def _run_pg_ctl(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        data_directory = self.directory / self.home.data_directory.name
        return self._run_program(
            "pg_ctl",
            *arguments,
            f"--pgdata={data_directory}",
            f"--timeout={_RECOVERY_TIMEOUT_SECONDS}",
        )

    def _run_program(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.program_directory / program, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=[self.directory_descriptor],
            start_new_session=True,  # Ctrl-C is for the command, not for the server
            **build_subprocess_options(self.account),
        )


def _choose_shared_memory_type() -> str:
    """Return "posix" (System V memory is small on macOS), or "sysv" if /dev/shm is small.

    A container has 64 MB of POSIX shared memory by default.
    """
    is_posix_small = (
        _POSIX_SHARED_MEMORY_PATH.is_dir()
        and shutil.disk_usage(_POSIX_SHARED_MEMORY_PATH).total < _MIN_POSIX_SHARED_MEMORY_BYTES
    )
    return "sysv" if is_posix_small else "posix"


def _extract_last_error(output: str) -> str:
    """Return the last error line near the end of `output`, or else its last line."""
    lines = output.strip().splitlines()[-20:] or ["no message"]
    errors = [line for line in lines if "FATAL" in line or "PANIC" in line or "error:" in line]
    return (errors or lines)[-1].strip()
