"""Download of files over HTTP, with timeouts and exponential backoff."""

import io
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from importlib.metadata import version
from typing import BinaryIO, NamedTuple, TypeVar
from urllib.request import getproxies_environment

import httpx
from isal import igzip, isal_zlib

from valdb.errors import TemporaryError, ValdbError
from valdb.formats.files import GZIP_MAGIC, check_file_size

READ_TIMEOUT_SECONDS = 30.0  # maximum time between received bytes
MAX_DOWNLOAD_ATTEMPTS = 5
INITIAL_RETRY_DELAY_SECONDS = 0.5  # doubles with each attempt
MAX_RETRY_DELAY_SECONDS = 120.0  # with a longer Retry-After, requests fail until it has elapsed
UNREACHABLE_BACKOFF_SECONDS = 30.0  # requests fail immediately for this long after a connect error
MIN_BYTES_PER_SECOND = 1000  # a slower download counts as stalled

_NOT_FOUND_STATUS_CODES = (404, 410)
_RETRYABLE_STATUS_CODES = (408, 429)
_CHUNK_BYTES = 1 << 20

ResultT = TypeVar("ResultT")


class FetchedFile(NamedTuple):
    content: bytes
    modified: float | None
    """The modification time in Unix seconds, if known."""


class RemoteFile(NamedTuple):
    """A response whose body has not been read yet."""

    chunks: Iterator[bytes]
    size: int | None
    """The size in bytes, if the server states it."""
    modified: float | None


class MirrorHttpClient:
    """One connection to one host, for one process."""

    def __init__(self, url: str) -> None:
        headers = {"User-Agent": f"valdb/{version('valdb')}", "Accept-Encoding": "identity"}
        try:
            if httpx.URL(url).scheme not in ("http", "https"):
                raise httpx.InvalidURL("unsupported scheme")
            self._client = httpx.Client(
                base_url=url,
                headers=headers,
                timeout=READ_TIMEOUT_SECONDS,
                follow_redirects=True,
                limits=httpx.Limits(max_connections=1),
                # With no proxy in the environment, Python would ask macOS for its settings, which
                # can crash a forked process. SSL_CERT_FILE still applies.
                trust_env=bool(getproxies_environment()),
                verify=httpx.create_ssl_context(),
            )
        except httpx.InvalidURL:
            raise ValdbError("the mirror's URL is not of the form https://host/path.") from None
        self._redacted_url = str(self._client.base_url.copy_with(username=None, password=None))
        self._backoff_until, self._last_error_message = 0.0, ""

    def fetch_file(self, path: str) -> FetchedFile | None:
        """Return the file at `path`, or None if it does not exist. Retry temporary errors."""
        return self.stream_file(path, partial(_read_into_memory, is_gzipped=path.endswith(".gz")))

    def stream_file(self, path: str, receive: Callable[[RemoteFile], ResultT]) -> ResultT | None:
        """Return the result of `receive` on the file at `path`, or None if it does not exist.

        After a temporary error, which `receive` may raise too, the download starts again.
        """
        if (backoff_seconds := self._backoff_until - time.time()) > 0:
            raise TemporaryError(self._last_error_message, backoff_seconds)
        for attempt in range(1, MAX_DOWNLOAD_ATTEMPTS + 1):
            backoff_seconds = 0.0
            try:
                return self._stream_once(path, receive)
            except TemporaryError as error:
                cause, retry_after_seconds = str(error), error.retry_after_seconds
            except httpx.RequestError as error:
                cause, retry_after_seconds = _describe_request_error(error), 0.0
                if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                    backoff_seconds = UNREACHABLE_BACKOFF_SECONDS
            if attempt == MAX_DOWNLOAD_ATTEMPTS or retry_after_seconds > MAX_RETRY_DELAY_SECONDS:
                break
            time.sleep(
                max(
                    retry_after_seconds,
                    INITIAL_RETRY_DELAY_SECONDS * 2 ** (attempt - 1) * random.uniform(0.8, 1.2),
                )
            )
        retry_advice = (
            f"in {retry_after_seconds:.0f} s, as it asks" if retry_after_seconds else "later"
        )
        self._last_error_message = (
            f"{self._redacted_url} failed: {cause}. "
            f"Try again {retry_advice}, or name another --mirror."
        )
        self._backoff_until = time.time() + max(backoff_seconds, retry_after_seconds)
        raise TemporaryError(self._last_error_message, retry_after_seconds)

    def _stream_once(self, path: str, receive: Callable[[RemoteFile], ResultT]) -> ResultT | None:
        with self._client.stream("GET", path) as response:
            status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
            if response.status_code in _NOT_FOUND_STATUS_CODES:
                return None
            if response.status_code in _RETRYABLE_STATUS_CODES or response.is_server_error:
                raise TemporaryError(
                    status, _parse_retry_after(response.headers.get("Retry-After", ""))
                )
            if not response.is_success:
                raise ValdbError(f"{self._redacted_url} answered {status}. Check the --mirror.")
            length = response.headers.get("Content-Length", "")
            modified = _parse_http_date(response.headers.get("Last-Modified", ""))
            size = int(length) if length.isdecimal() else None
            return receive(RemoteFile(_iter_body_chunks(response), size, modified))


def validate_gzip_stream(file: BinaryIO) -> None:
    """Raise `TemporaryError` if `file`, which is at its start, is truncated or is not gzip data."""
    if file.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
        raise TemporaryError("it sent a page, not the gzipped file")
    file.seek(0)
    try:
        with igzip.open(file) as stream:  # type: ignore[no-untyped-call]
            while stream.read(_CHUNK_BYTES):
                pass
    except EOFError:
        raise TemporaryError("truncated: the gzip data ends early") from None
    except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise TemporaryError(f"corrupt gzip data ({error})") from None


def _iter_body_chunks(response: httpx.Response) -> Iterator[bytes]:
    """Yield the body of `response`. Raise `TemporaryError` below `MIN_BYTES_PER_SECOND`."""
    deadline = time.monotonic() + READ_TIMEOUT_SECONDS
    for chunk in response.iter_raw():
        deadline += len(chunk) / MIN_BYTES_PER_SECOND
        if time.monotonic() > deadline:
            raise TemporaryError("the download stalled")
        yield chunk


def _read_into_memory(remote: RemoteFile, *, is_gzipped: bool) -> FetchedFile:
    buffer = io.BytesIO()
    for chunk in remote.chunks:
        buffer.write(chunk)
        check_file_size(buffer.tell())
    if is_gzipped:
        buffer.seek(0)
        validate_gzip_stream(buffer)
    return FetchedFile(buffer.getvalue(), remote.modified)


def _describe_request_error(error: httpx.RequestError) -> str:
    if isinstance(error, httpx.TimeoutException):
        return f"no answer for {READ_TIMEOUT_SECONDS:g} s"
    return str(error).rstrip(".") or type(error).__name__


def _parse_retry_after(value: str) -> float:
    """Return the Retry-After `value` (RFC 9110: seconds or a date) in seconds, up to one day."""
    seconds = float(value) if value.isdecimal() else (_parse_http_date(value) or 0) - time.time()
    return min(max(seconds, 0), 24 * 3600)


def _parse_http_date(http_date: str) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(http_date).timestamp()
    return None
