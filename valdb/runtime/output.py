"""Atomic output to a file or a stream, and the rule for which existing files may be replaced."""

import errno
import gzip
import os
import re
import secrets
import shutil
import stat
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from isal import igzip

from valdb.errors import ValdbError, prefix_errors

Destination = str | os.PathLike[str] | BinaryIO

MMCIF_EXTENSIONS = ("cif", "mmcif")
PDB_EXTENSIONS = ("pdb", "ent")

CHECKSUM_LINE_PATTERN = re.compile(r"^(?:#|REMARK 999) valdb checksum (\w+) *\n", re.MULTILINE)

_STRUCTURE_NAME_PATTERN = re.compile(
    r"\.(pdb\d*|ent|(mm|b)?cif)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE
)
_STRUCTURE_TEXT_PATTERN = re.compile(r"^((ATOM |HETATM|REMARK ) *\d|loop_\s)", re.MULTILINE)
_FORMAT_DETECTION_BYTES = 65_536  # read from the start of a file to detect a structure
_MAX_SYMLINK_DEPTH = 40  # Linux's limit
_INPUT_FILE_MESSAGE = "this is the input file, which is never replaced. Choose another name."
_FILE_EXISTS_MESSAGE = "this file exists. Choose another name, or remove it first."


def infer_output_format(destination: Destination, formats: Collection[str], default: str) -> str:
    """Return the extension of `destination`, before any .gz, or `default` for a stream.

    Raise `ValdbError` if the extension of a file is not in `formats`.
    """
    if not isinstance(destination, str | os.PathLike):
        return default
    path = Path(destination)
    extension = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if extension in formats:
        return extension
    if _resolve_file_descriptor(path) is None and not _is_device(path):
        raise ValdbError(f"{destination}: end the name in .{' or .'.join(formats)}.")
    return default


def check_destination(
    destination: Destination,
    extensions: Collection[str],
    *,
    input_paths: Iterable[str | os.PathLike[str]] = (),
    force: bool = False,
) -> None:
    """Raise `ValdbError` unless a format with these `extensions` may be written to `destination`.

    An existing file may be replaced if it has one of `extensions`, is not write-protected and is
    not a user's structure. `force` skips these checks, but never permits one of `input_paths`.
    `open_output` repeats the checks. Call this first to protect inputs and to fail early.
    """
    if not isinstance(destination, str | os.PathLike):
        return
    path = Path(destination)
    with _translate_write_errors(path):
        if _resolve_file_descriptor(path) is not None:
            return
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not target.is_file():
            target.parent.stat()  # raises if the output directory does not exist
            return
        if any(_contains_input(target, Path(input_path)) for input_path in input_paths):
            raise ValdbError(f"{path}: {_INPUT_FILE_MESSAGE}")
        if not force and (reason := _get_protection_reason(path, target, extensions)):
            raise ValdbError(f"{path}: {reason}. Choose another name, or add --force.")


def check_is_not_input(destination: Destination, content: bytes) -> None:
    """Raise `ValdbError` if `destination` holds `content`, as a stored entry's source file does."""
    if has_content(destination, content):
        raise ValdbError(f"{destination}: {_INPUT_FILE_MESSAGE}")


def has_content(destination: Destination, content: bytes) -> bool:
    """Return whether `destination` names a regular file that holds exactly `content`."""
    if not isinstance(destination, str | os.PathLike):
        return False
    path = Path(destination)
    with prefix_errors(path):
        if _resolve_file_descriptor(path) is not None or not path.is_file():
            return False
        return path.stat().st_size == len(content) and path.read_bytes() == content


@contextmanager
def open_output(
    destination: Destination,
    extensions: Collection[str],
    *,
    compress: bool = True,
    force: bool = False,
) -> Iterator[BinaryIO]:
    """Yield a stream to `destination`. `extensions` and `force` are as in `check_destination`.

    With `compress`, a name that ends in .gz is gzipped.
    """
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    path = Path(destination)
    check_destination(path, extensions, force=force)
    with _translate_write_errors(path), _open_writer(path) as file:
        if compress and path.suffix.lower() == ".gz":
            with igzip.IGzipFile("", "wb", fileobj=file, mtime=0) as gzip_file:  # type: ignore[no-untyped-call]
                yield gzip_file  # type: ignore[misc]
        else:
            yield file
        # The file may have been created or edited while the output was being written.
        check_destination(path, extensions, force=force)


@contextmanager
def create_new_file(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a stream that becomes `path`. Never replace a file, even one created meanwhile.

    With `private`, only the owner can read the file. A subprocess must write to the descriptor of
    the stream: given its `name`, it could create the file again after cleanup.
    """
    if os.path.lexists(path):
        raise ValdbError(f"{path}: {_FILE_EXISTS_MESSAGE}")
    with (
        _translate_write_errors(path),
        _open_temporary_file(path, 0o600 if private else 0o666) as file,
    ):
        yield file
        _flush_to_disk(file)
        try:
            os.link(file.name, path)
        except OSError:  # the name is taken, or the disk has no hard links, as with FAT
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                raise ValdbError(f"{path}: {_FILE_EXISTS_MESSAGE}") from None
            Path(file.name).replace(path)


def compute_checksum(text: str) -> str:
    """Return the checksum of an exported structure, whose `text` has no checksum line."""
    return sha256(text.encode()).hexdigest()[:16]


def _is_user_structure(path: Path) -> bool:
    """Return whether `path` is a structure, by name or content, without a valid checksum line."""
    if not (
        _STRUCTURE_NAME_PATTERN.search(path.name)
        or _STRUCTURE_TEXT_PATTERN.search(_read_text(path, _FORMAT_DETECTION_BYTES))
    ):
        return False
    text = _read_text(path)
    return bool(text) and CHECKSUM_LINE_PATTERN.findall(text) != [
        compute_checksum(CHECKSUM_LINE_PATTERN.sub("", text))
    ]


def _read_text(path: Path, max_bytes: int = -1) -> str:
    """Return up to `max_bytes` of `path` as text, decompressed if it is gzipped."""
    try:
        with gzip.open(path) as gzip_file:
            return gzip_file.read(max_bytes).decode(errors="replace")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        with path.open("rb") as file:
            return file.read(max_bytes).decode(errors="replace")


def _contains_input(target: Path, input_path: Path) -> bool:
    """Return whether `target` is `input_path`, by any link, or the zip file that contains it."""
    return any(
        os.path.isfile(candidate) and target.samefile(candidate)  # noqa: PTH113
        for candidate in (input_path, *input_path.parents)
    )


def _get_protection_reason(path: Path, target: Path, extensions: Collection[str]) -> str | None:
    """Return why `target`, the existing file that `path` resolves to, may not be replaced."""
    status = target.stat()
    # os.access alone is always true for root.
    if not (status.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        return "this file is write-protected"
    if status.st_size == 0:
        return None
    gzip_suffix = ".gz" if path.suffix.lower() == ".gz" else ""
    suffixes = tuple(f".{extension}{gzip_suffix}" for extension in extensions)
    if not target.name.lower().endswith(suffixes):
        description = f"it links to {target}, which" if path.is_symlink() else "this file"
        return f"{description} exists and does not end in {' or '.join(suffixes)}"
    if _is_user_structure(target):
        return "this structure is not an export of valdb's, or was edited since"
    return None


def _open_writer(path: Path) -> AbstractContextManager[BinaryIO]:
    if (descriptor := _resolve_file_descriptor(path)) is not None:
        # Opening it by name would truncate the file that the shell has redirected it to.
        return open(descriptor, "wb", closefd=False)
    return path.open("wb") if _is_device(path) else _replace_atomically(path)


def _resolve_file_descriptor(path: Path) -> int | None:
    """Return the descriptor that `path` names (/dev/stdout, /dev/fd/3 or a link), or None."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name) if os.path.lexists(path) else None
        if not os.path.islink(path):  # noqa: PTH114
            break
        path = path.parent / path.readlink()
    return None


def _is_device(path: Path) -> bool:
    """Return whether `path` is a special file, such as /dev/null or a pipe: never replace one."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


@contextmanager
def _replace_atomically(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    with _open_temporary_file(target, 0o666) as file:
        if target.exists():
            shutil.copymode(target, file.name)
        yield file
        _flush_to_disk(file)
        Path(file.name).replace(target)


@contextmanager
def _open_temporary_file(target: Path, mode: int) -> Iterator[BinaryIO]:
    path = target.with_name(f".valdb-{secrets.token_hex(8)}.partial")
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValdbError(f"{path} was not written: {error.strerror or error}.") from error
