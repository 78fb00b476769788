"""The result of ingesting or scoring each input."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from valdb.errors import TemporaryError, convert_exception

IngestStatus = Literal["new", "unchanged", "replaced", "scored", "queued", "failed"]


@dataclass(frozen=True)
class IngestResult:
    """The result of one input of `ingest`, `score` or `sync`."""

    status: IngestStatus
    """One of new, unchanged, replaced, scored, queued and failed."""
    entry: str | None = None
    """The name under which the input is stored; None if it failed."""
    message: str | None = None
    """One line: the cause of a failure, or a warning about a stored entry."""
    entry_id: int | None = None
    retry_delay_seconds: float | None = None
    """The minimum delay before a retry; None unless the failure is temporary."""
    unconfirmed_id: str | None = None
    """The PDB ID in the file name, if it is unconfirmed and the file became a local model."""
    source: str | None = None
    """The input file, directory or PDB ID."""

    @classmethod
    def from_error(cls, task: object, cause: object) -> "IngestResult":
        """Return a failed result whose message is `cause`, prefixed with `str(task)`."""
        text = str(convert_exception(cause, task) if isinstance(cause, Exception) else cause)
        message = text if text.startswith(f"{task}: ") else f"{task}: {text}"
        retry_delay = cause.retry_after_seconds if isinstance(cause, TemporaryError) else None
        return cls("failed", message=message, retry_delay_seconds=retry_delay, source=str(task))

    def add_message(self, message: str | None) -> "IngestResult":
        """Return a copy with `message` after this result's own, on the same line."""
        return replace(self, message=" ".join(filter(None, (self.message, message))) or None)


ProgressCallback = Callable[[IngestResult, int], None]
"""Called after each input, with its result and the total number of inputs."""


class IngestResultList(list[IngestResult]):
    """A list with an `IngestResult` for each input."""

    unmatched_rows: tuple[str, ...] = ()
    """The entries of a --metadata table that were not among the inputs."""

    @classmethod
    def from_iterable(
        cls, results: Iterable[IngestResult], total: int, progress: ProgressCallback | None
    ) -> "IngestResultList":
        """Collect `results`, and call `progress` with each result and `total`."""
        collected = cls()
        for result in results:
            collected.append(result)
            if progress:
                progress(result, total)
        return collected

    @property
    def counts(self) -> Counter[IngestStatus]:
        """The number of results with each `status`."""
        return Counter(result.status for result in self)

    @property
    def failures(self) -> list[IngestResult]:
        """The results whose `status` is "failed"."""
        return [result for result in self if result.status == "failed"]
