"""The record of each entry version's map or reflection file. The content is never stored."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from valdb.checks.experimental_data import DataKind, ExperimentalData
from valdb.errors import prefix_errors
from valdb.formats.files import sanitize_text
from valdb.postgres.queries import AnyConnection, execute_statement


class DataRecord(NamedTuple):
    """A row of the table `experimental_data`."""

    kind: DataKind | None = None
    file_name: str | None = None
    location: str | None = None
    """The absolute path. It must not reach a report, a view or `reason`."""
    sha256: bytes | None = None
    """None if no file was obtained."""
    size_bytes: int | None = None
    modified_ns: int | None = None
    resolution: float | None = None
    contour_level: float | None = None
    labels: list[str] | None = None
    mirror: str | None = None
    """The source of deposited data, without a password; None for a user's file."""
    reason: str | None = None
    """Why the entry has no fit."""

    @classmethod
    def from_data(cls, data: ExperimentalData, mirror: str | None = None) -> Self:
        """Return the record of `data`, whose file is read once to compute its digest."""
        with prefix_errors(data.path):
            status, sha256 = data.path.stat(), _compute_digest(data.path)
        return cls(
            data.kind,
            sanitize_text(data.path.name),
            sanitize_text(str(data.path.absolute())),
            sha256,
            status.st_size,
            status.st_mtime_ns,
            data.resolution,
            data.contour_level,
            list(data.labels) or None,
            mirror,
        )

    @property
    def fit_inputs(self) -> tuple[object, ...]:
        """The fields that determine the fit."""
        return self.kind, self.sha256, self.resolution, self.contour_level, self.labels

    def find_data(self, *, trust_modification_time: bool = False) -> ExperimentalData | None:
        """Return the recorded data, or None if the file is missing, unreadable or changed.

        With `trust_modification_time`, a file of the recorded size and time is not read.
        """
        if not (self.kind and self.location):
            return None
        path = Path(self.location)
        with suppress(OSError), path.open("rb"):
            status = path.stat()
            has_same_time = trust_modification_time and status.st_mtime_ns == self.modified_ns
            if status.st_size == self.size_bytes and (
                has_same_time or _compute_digest(path) == self.sha256
            ):
                labels = tuple(self.labels or ())
                return ExperimentalData(
                    self.kind, path, self.resolution, self.contour_level, labels
                )
        return None

    def describe_unavailable_file(self) -> str:
        """Return why `find_data` gave None, and the remedy."""
        if self.mirror:
            return (
                f"{self.file_name} is no longer in the download directory. "
                "Run `valdb ingest` or `valdb sync` with --density."
            )
        return (
            f"{self.file_name} was moved or changed. "
            f"Ingest the model again with --{self.kind} FILE."
        )


def load_data_record(connection: AnyConnection, entry_id: int) -> DataRecord | None:
    query = f"SELECT {', '.join(DataRecord._fields)} FROM experimental_data WHERE entry_id = :id"
    row = execute_statement(connection, query, {"id": entry_id}).fetchone()
    return None if row is None else DataRecord._make(row)


def write_data_record(connection: AnyConnection, entry_id: int, record: DataRecord) -> None:
    """Insert or replace the record of `entry_id`."""
    columns = ", ".join(DataRecord._fields)
    values = ", ".join(f":{name}" for name in DataRecord._fields)
    statement = f"""
        INSERT INTO experimental_data (entry_id, {columns}) VALUES (:id, {values})
        ON CONFLICT (entry_id) DO UPDATE SET ({columns}) = ({values})
    """
    execute_statement(connection, statement, {"id": entry_id, **record._asdict()})


def _compute_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
