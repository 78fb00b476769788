"""A directory of downloaded maps and reflections, whose total size stays within a budget.

Processes coordinate through `flock`, which the kernel releases when its holder is killed:

- A process holds a shared lock on its file while it downloads and scores it. Eviction takes an
  exclusive lock, so it waits for that process.
- A partial file has its final size from the start, which reserves the space. One that is not locked
  was abandoned, and the next download deletes it.
- One process at a time reserves space, under the admission lock. A process that holds a file lock
  never waits for the admission lock, so there is no deadlock.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from valdb.errors import ValdbError
from valdb.ingest.storage import BUDGET_VARIABLE
from valdb.ingest.wwpdb.http_client import RemoteFile, validate_gzip_stream
from valdb.postgres.home import HomeDirectory

MAX_CACHED_FILES = 1000  # each download lists the directory

_PARTIAL_SUFFIX = ".part"
_ADMISSION_LOCK_NAME, _LISTING_LOCK_NAME = ".admission.lock", ".listing.lock"


class OverBudgetError(ValdbError):
    """A file has at least `size_bytes`, which is more than the whole budget."""

    def __init__(self, message: str, size_bytes: int = 0) -> None:
        super().__init__(message)
        self.size_bytes = size_bytes


class DownloadCache(ExitStack):
    """A context in which the file that `store` returns cannot be evicted."""

    def __init__(self, directory: Path, budget_bytes: int) -> None:
        super().__init__()
        self.directory, self.budget_bytes = directory, budget_bytes

    @classmethod
    def from_environment(cls, budget_bytes: int) -> Self:
        return cls(HomeDirectory.from_environment().path / "downloads", budget_bytes)

    def store(self, name: str, remote: RemoteFile) -> Path:
        """Return the path of the gzipped `remote`, which is downloaded unless a copy is current.

        Raise `OverBudgetError` if it cannot fit, and `TemporaryError` if it arrives corrupt.
        """
        self._require_within_budget(name, remote.size or 0)
        self.directory.mkdir(parents=True, exist_ok=True)
        path, partial_path = self.directory / name, self.directory / f"{name}{_PARTIAL_SUFFIX}"
        with ExitStack() as admission:
            admission.enter_context(self._lock(_ADMISSION_LOCK_NAME))
            _evict_file(partial_path, wait=True)  # another process may be downloading this file
            is_current = _is_current_copy(path, remote)
            if not is_current:
                _evict_file(path, wait=True)
            self._free_space(remote.size or 0, path)
            file: BinaryIO = path.open("rb") if is_current else partial_path.open("w+b")
            self.enter_context(file)
            fcntl.flock(file, fcntl.LOCK_SH)
            if is_current:
                _set_modification_time(path, remote)  # updates ctime, the order of eviction
                return path
            try:
                if remote.size is not None:
                    file.truncate(remote.size)
                    admission.close()
                self._write_chunks(file, name, remote)
                _set_modification_time(partial_path, remote)
                with self._lock(_LISTING_LOCK_NAME):
                    return partial_path.rename(path)
            except BaseException:
                partial_path.unlink(missing_ok=True)
                self.close()  # a retry must not wait for admission with a file lock
                raise

    def _write_chunks(self, file: BinaryIO, name: str, remote: RemoteFile) -> None:
        """Write `remote` to `file`. With an unknown size, the admission lock must be held."""
        free_bytes = remote.size or 0
        for chunk in remote.chunks:
            if (size := file.tell() + len(chunk)) > free_bytes:
                self._require_within_budget(name, size)
                free_bytes = self._free_space(size, Path(file.name))
            file.write(chunk)
        file.seek(0)
        validate_gzip_stream(file)

    def _require_within_budget(self, name: str, size_bytes: int) -> None:
        if size_bytes > self.budget_bytes:
            raise OverBudgetError(
                f"{name} has at least {size_bytes / 1e9:.3g} GB, over the disk budget of "
                f"{self.budget_bytes / 1e9:.3g} GB. Raise --disk-budget or {BUDGET_VARIABLE}.",
                size_bytes,
            )

    def _free_space(self, size_bytes: int, own_path: Path) -> int:
        """Evict files until `own_path` can have `size_bytes`, and return how many it can have.

        Abandoned downloads go first, then the least recently used files. If the files in use leave
        too little space, wait for them.
        """
        while True:
            with self._lock(_LISTING_LOCK_NAME):  # a listing could miss a file that is renamed
                statuses = dict(self._list_files(own_path))
            for path in [path for path in statuses if path.suffix == _PARTIAL_SUFFIX]:
                if _evict_file(path, wait=False) and not path.with_suffix("").exists():
                    del statuses[path]
            free_bytes = self.budget_bytes - sum(status.st_size for status in statuses.values())
            if free_bytes >= size_bytes and len(statuses) < MAX_CACHED_FILES:
                return free_bytes
            paths = sorted(statuses, key=lambda path: statuses[path].st_ctime_ns)
            if not any(_evict_file(path, wait=False) for path in paths):
                _evict_file(paths[0], wait=True)

    def _list_files(self, own_path: Path) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.directory.glob("[!.]*.gz*"):
            with suppress(FileNotFoundError):  # a failed download deletes its own file
                if path != own_path:
                    yield path, path.stat()

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        with (self.directory / name).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _is_current_copy(path: Path, remote: RemoteFile) -> bool:
    status = path.stat() if path.exists() else None
    return bool(status and (status.st_size, status.st_mtime) == (remote.size, remote.modified))


def _set_modification_time(path: Path, remote: RemoteFile) -> None:
    if remote.modified is not None:
        os.utime(path, (remote.modified, remote.modified))


def _evict_file(path: Path, *, wait: bool) -> bool:
    """Delete `path` once no process uses it. Return False if it is in use and `wait` is false."""
    try:
        with suppress(FileNotFoundError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            path.unlink()
    except BlockingIOError:
        return False
    return True
