"""User-facing errors. Each message is one line that names the input, the cause and the remedy."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

MAX_DETAIL_LENGTH = 300


class ValdbError(Exception):
    """The base class of the errors that valdb reports without a traceback."""


class UsageError(ValdbError):
    """The arguments or options are invalid, regardless of the content of the inputs."""


class NotFoundError(ValdbError):
    """The requested name does not exist in the archive."""


class DensityError(ValdbError):
    """A map or reflection file is unreadable, or does not belong to the model."""


class DatabaseError(ValdbError):
    """A database operation failed for a reason unrelated to the input file."""


class OutageError(DatabaseError):
    """The server is down, full or overloaded; a retry may succeed."""


class TemporaryError(ValdbError):
    """A download failed with a transient error; a retry may succeed."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds  # the delay that the server requested


class OutOfMemoryError(ValdbError):
    """A memory allocation failed."""


class InternalError(ValdbError):
    """A bug in valdb: an unexpected exception, or a crash outside the parser."""

    @classmethod
    def from_cause(cls, cause: str) -> "InternalError":
        return cls(f"internal error in valdb: {cause}. Please report it as a bug.")


def convert_exception(error: Exception, source: object = None) -> ValdbError:
    """Return `error` as a one-line `ValdbError`, prefixed with `source` unless it already is one.

    An exception that valdb does not expect becomes an `InternalError` with its type and location.
    """
    converted: ValdbError
    match error:
        case ValdbError():
            return error
        case MemoryError():
            converted = OutOfMemoryError("out of memory.")
        case OSError():
            is_other_file = error.filename and str(error.filename) != str(source)
            prefix = f"{error.filename}: " if is_other_file else ""
            converted = ValdbError(f"{prefix}{error.strerror or error}.")
        case _:
            converted = InternalError.from_cause(_describe_exception(error))
    return converted if source is None else type(converted)(f"{source}: {converted}")


def _describe_exception(error: Exception) -> str:
    """Return the type, innermost frame and message of `error`."""
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    location = "".join(f" at {PurePath(frame.filename).name}:{frame.lineno}" for frame in frames)
    detail = " ".join(str(error).split())[:MAX_DETAIL_LENGTH].rstrip(".")
    return f"{type(error).__name__}{location}{detail and f': {detail}'}"


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix any `ValdbError` or `OSError` in the block with `source`, as a `ValdbError`."""
    try:
        yield
    except ValdbError as error:
        raise type(error)(f"{source}: {error}") from error
    except OSError as error:
        raise ValdbError(f"{source}: {error.strerror or error}.") from error
