"""Read and decode plain, gzipped and zipped files in memory, within size limits."""

import errno
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

from isal import igzip, isal_zlib

from valdb.errors import ValdbError

# Before and after decompression. It is also about what one PostgreSQL value can hold.
MAX_FILE_BYTES = 1_000_000_000

STRUCTURE_EXTENSION_PATTERN = re.compile(r"\.(cif|mmcif|bcif|pdb\d*|ent)(\.gz)?$", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20
_MAX_UNMEASURED_CHUNKS = 64

MAX_ZIP_MEMBERS = 10_000
MAX_UNZIPPED_BYTES = 10_000_000_000  # total of the selected members

_CENTRAL_DIRECTORY_SIGNATURE = b"PK\1\2"  # starts each member's record
_MAX_CENTRAL_DIRECTORY_BYTES = 1000 * MAX_ZIP_MEMBERS
_ENCRYPTED_FLAG = 1  # bit 0 of ZipInfo.flag_bits
_CORRUPT_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)


class FileTooLargeError(ValdbError):
    """A file exceeds `MAX_FILE_BYTES`."""


class ZipMember(NamedTuple):
    member_index: int
    """Index in the central directory, where names need not be unique."""
    name: PurePath
    """Relative, and without `..`."""
    size: int


def read_file_bytes(path: Path) -> bytes:
    """Return the content of `path`, a file or a pipe. Enforce `MAX_FILE_BYTES`."""
    with path.open("rb") as file:
        check_file_size(size := path.stat().st_size)
        return file.read() if size else b"".join(_iter_chunks(file))


def decode_text(content: bytes) -> str:
    """Return `content` as text with LF line endings, decompressed if it is gzipped."""
    text = decompress_if_gzipped(content).decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def sanitize_text(text: str) -> str:
    """Replace NUL and non-UTF-8 file name bytes in `text` with "?", as PostgreSQL requires."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def decompress_if_gzipped(content: bytes) -> bytes:
    """Return `content`, decompressed if it is gzipped.

    A large stream is decompressed twice, first to check its size, so that rejecting it takes little
    memory.
    """
    if not content.startswith(GZIP_MAGIC):
        return content
    chunks = _iter_decompressed_chunks(content)
    head = b"".join(islice(chunks, _MAX_UNMEASURED_CHUNKS))
    return b"".join(_iter_decompressed_chunks(content)) if sum(map(len, chunks)) else head


def check_file_size(size: int) -> None:
    """Raise `FileTooLargeError` if `size` exceeds `MAX_FILE_BYTES`."""
    if size > MAX_FILE_BYTES:
        raise FileTooLargeError(
            f"larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB, uncompressed. "
            "Keep one model, or split it by chain."
        )


def is_zip_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".zip") and os.path.isfile(path)  # noqa: PTH113


def list_zip_members(path: Path, name_filter: Callable[[PurePath], bool]) -> list[ZipMember]:
    """Return the files in the zip archive `path` that pass `name_filter`, sorted by name."""
    with _translate_zip_errors():
        infos = _open_zip(path).infolist()
    _check_member_count(len(infos))
    members = (
        ZipMember(index, _sanitize_member_path(info.filename), info.file_size)
        for index, info in enumerate(infos)
        if not info.filename.endswith(("/", "\\"))
    )
    matches = sorted(
        (member for member in members if name_filter(member.name)), key=lambda member: member.name
    )
    if sum(member.size for member in matches) > MAX_UNZIPPED_BYTES:
        raise ValdbError(
            f"its structures unpack to more than the limit of {MAX_UNZIPPED_BYTES // 10**6:,} MB. "
            "Unpack it, and pass the directory."
        )
    return matches


def read_zip_member(path: Path, member: ZipMember) -> bytes:
    """Return the decompressed content of `member` of the zip archive `path`."""
    check_file_size(member.size)
    with _translate_zip_errors():
        archive = _open_zip(path)
        info = next(iter(archive.infolist()[member.member_index : member.member_index + 1]), None)
        if not info or (_sanitize_member_path(info.filename), info.file_size) != member[1:]:
            raise ValdbError("the zip file changed while it was read. Try again.")
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise ValdbError("it needs a password. Unpack the zip file first.")
        # zipfile decompresses the other methods with unbounded memory.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValdbError(
                "compressed by a method other than deflate. Unpack the zip file first."
            )
        with archive.open(info) as file:
            return file.read(member.size + 1)  # bounded, even if the declared size is wrong


def _iter_decompressed_chunks(content: bytes) -> Iterator[bytes]:
    try:
        with igzip.open(io.BytesIO(content)) as file:  # type: ignore[no-untyped-call]
            yield from _iter_chunks(file)
    except EOFError:
        raise ValdbError("truncated: the gzip data ends early. Copy it again.") from None
    except (OSError, isal_zlib.error) as error:  # type: ignore[misc]
        raise ValdbError(f"corrupt gzip data ({error}). Copy it again.") from None


def _iter_chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    """Yield `file` in chunks and check the total size, which a pipe or gzip does not declare."""
    size = 0
    while chunk := file.read(_CHUNK_BYTES):
        check_file_size(size := size + len(chunk))
        yield chunk


def _sanitize_member_path(name: str) -> PurePath:
    return PurePath(*(part for part in re.split(r"[/\\]", name) if part != ".."))


def _open_zip(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _open_zip_cached(path, os.getpid(), status.st_ino, status.st_mtime_ns)


@lru_cache(maxsize=8)
def _open_zip_cached(path: Path, *cache_key: int) -> zipfile.ZipFile:
    """Open `path` once per `cache_key` (process ID and file version).

    `ZipFile` loads the entire central directory, so the member count is checked first.
    """
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MAX_CENTRAL_DIRECTORY_BYTES))
        _check_member_count(file.read().count(_CENTRAL_DIRECTORY_SIGNATURE))
    return zipfile.ZipFile(path)


def _check_member_count(count: int) -> None:
    if count > MAX_ZIP_MEMBERS:
        raise ValdbError(
            f"it contains more than the limit of {MAX_ZIP_MEMBERS:,} files. "
            "Unpack it, and pass the directory."
        )


@contextmanager
def _translate_zip_errors() -> Iterator[None]:
    """Convert the exceptions that a corrupt zip archive causes into `ValdbError`."""
    try:
        yield
    except (*_CORRUPT_ZIP_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # EINVAL: negative offset
            raise
        raise ValdbError(f"corrupt or truncated ({str(error)[:120]}). Copy it again.") from None
