"""What the caches on disk share: a lock for filling them, and a directory for a read-only home."""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

LOCK_TIMEOUT_SECONDS = 60.0

_POLL_INTERVAL_SECONDS = 0.02
_GROUP_OR_OTHER_WRITABLE = stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def lock_file(path: Path) -> Iterator[IO[str]]:
    """Yield `path`, opened and locked, or a temporary file if that fails."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(path.open("a+"))
            _acquire_file_lock(lock)
        except OSError:  # some clusters' file systems have no locks
            lock = stack.enter_context(tempfile.TemporaryFile("a+"))
        yield lock


def _acquire_file_lock(file: IO[str]) -> None:
    """Lock `file`, or go on without the lock after the timeout: its holder may be suspended."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_POLL_INTERVAL_SECONDS)
    return None


def create_private_directory(name: str) -> Path:
    """Return a temporary directory for the cache `name` that no other user can modify or replace.

    Raise `PermissionError` otherwise, since valdb trusts its files, and Numba runs them.
    """
    directory = Path(tempfile.gettempdir(), f"valdb-{name}-{os.geteuid()}")
    directory.mkdir(0o700, exist_ok=True)
    status, parent_status = directory.lstat(), directory.parent.stat()
    if (
        status.st_uid != os.geteuid()
        or not stat.S_ISDIR(status.st_mode)
        or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        or parent_status.st_uid not in (0, os.geteuid())
        or (
            parent_status.st_mode & _GROUP_OR_OTHER_WRITABLE
            and not parent_status.st_mode & stat.S_ISVTX
        )
    ):
        raise PermissionError(directory)
    return directory
