"""Discovery of input files in directories and zip files, without a database."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path, PurePath

from valdb.errors import NotFoundError, ValdbError, prefix_errors
from valdb.formats.files import (
    STRUCTURE_EXTENSION_PATTERN,
    ZipMember,
    decompress_if_gzipped,
    is_zip_file,
    list_zip_members,
    read_file_bytes,
    read_zip_member,
)
from valdb.formats.identifiers import list_candidate_names
from valdb.formats.reflections import is_structure_factor_cif
from valdb.formats.restraints import is_restraint_dictionary
from valdb.ingest.result import IngestResult

# OneDep names a depositor's report D_1000000001_val-data_P1.xml, sometimes with a version suffix.
_DEPOSITOR_SUFFIX_PATTERN = r"_val-data[^/]*\.xml(\.V\d+)?"
DEPOSITOR_REPORT_PATTERN = re.compile(rf"{_DEPOSITOR_SUFFIX_PATTERN}(\.gz)?$", re.IGNORECASE)
VALIDATION_REPORT_PATTERN = re.compile(
    rf"(_validation\.xml|{_DEPOSITOR_SUFFIX_PATTERN})(\.gz)?$", re.IGNORECASE
)
EMPTY_DIRECTORY_MESSAGE = "no .cif, .mmcif, .bcif, .pdb or .ent file in this directory or below it."
# AlphaFold Server returns the PDB entries that it took as templates beside the user's models.
_ALPHAFOLD_TEMPLATE_PATTERN = re.compile(r"(?:^|/)templates/[^/]*_template_hit_\d+[^/]*$")
# wwPDB's and OneDep's structure factors, restraints, validation data and map coefficients.
_NON_COORDINATE_FILE_PATTERN = re.compile(
    r"(pdb_\w{8}|[1-9]\w{3})(-sf|_validation(_\w*fo-fc_map_coef)?)\.cif|r[1-9]\w{3}sf\.ent"
    r"|D_\d+_(sf|cs|mr|nmr-data|val)[-_].*\.cif",
    re.IGNORECASE,
)
# The start of a CIF file is read to see if it is a model, unless it is named as an entry.
_POSSIBLE_NON_MODEL_PATTERN = re.compile(
    r"(?!(pdb_\w{8}|(pdb)?[1-9]\w{3})\.(cif|ent)).*\.(cif|mmcif|ent)(\.gz)?", re.IGNORECASE
)
_MAX_INSPECTED_BYTES = 1_000_000
# An entry's mmCIF file in the 2027 layout, or a file that wwPDB derives from it.
_ENTRY_FILE_PATTERN = re.compile(
    r"(?P<id>pdb_\w{8})(\.cif|(?P<derived>\.bcif|\.pdb\d*|-assembly\d+\.cif))(\.gz)?", re.IGNORECASE
)


@dataclass(frozen=True)
class InputFile:
    path: Path
    relative_path: PurePath
    """The prefix plus the path below the input directory. A local model's name derives from it."""
    size_bytes: int

    @property
    def is_validation_report(self) -> bool:
        return bool(VALIDATION_REPORT_PATTERN.search(self.relative_path.name))

    @property
    def is_depositor_report(self) -> bool:
        return bool(DEPOSITOR_REPORT_PATTERN.search(self.relative_path.name))

    @property
    def candidate_entry_names(self) -> list[str]:
        """The possible names of the entry that this file contains or describes."""
        return list_candidate_names(
            self.relative_path.with_name(
                VALIDATION_REPORT_PATTERN.sub(".cif", self.relative_path.name)
            )
        )

    def read_content(self) -> bytes:
        return read_file_bytes(self.path)

    def read_start(self, byte_count: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(byte_count)

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class ZippedInputFile(InputFile):
    """A member of a zip file. `path` is `zip_path` plus the member's name, and is not on disk."""

    zip_path: Path
    member: ZipMember

    def read_content(self) -> bytes:
        return read_zip_member(self.zip_path, self.member)

    def read_start(self, byte_count: int) -> bytes:
        return self.read_content()[:byte_count]


def list_structure_files(directory_or_zip: Path) -> list[InputFile | IngestResult]:
    """Return the files in `directory_or_zip` in name order, excluding validation reports."""
    inputs = list_input_files(directory_or_zip)
    models = [
        item for item in inputs if not (isinstance(item, InputFile) and item.is_validation_report)
    ]
    return models or [IngestResult.from_error(directory_or_zip, EMPTY_DIRECTORY_MESSAGE)]


def find_input_file(text: str) -> InputFile | None:
    """Return the file at the path `text`, which may be a zip member (job.zip/a.cif), or None."""
    path = Path(text)
    if os.path.exists(text):  # noqa: PTH110
        return None if path.is_dir() else InputFile(path, PurePath(path.name), path.stat().st_size)
    for zip_path in filter(is_zip_file, path.parents):
        for file in _list_zip_inputs(zip_path):
            if file.path == path:
                return replace(file, relative_path=PurePath(path.name))
        raise NotFoundError(f"{text}: no such structure in {zip_path.name}.")
    return None


def is_input_file(name: str) -> bool:
    """Return whether `name` is a structure file or a validation report, and is not hidden."""
    return bool(
        STRUCTURE_EXTENSION_PATTERN.search(name) or VALIDATION_REPORT_PATTERN.search(name)
    ) and not name.startswith(".")


def list_input_files(path: Path) -> list[InputFile | IngestResult]:
    """Return the input files at `path`, with a failed result for each that cannot be listed."""
    inputs: list[InputFile | IngestResult]
    try:
        if os.path.isdir(path):  # noqa: PTH112
            inputs = list(filterfalse(_is_auxiliary_file, _list_directory_inputs(path)))
        elif is_zip_file(path):
            inputs = list(filterfalse(_is_auxiliary_file, _list_zip_inputs(path)))
        else:
            inputs = [find_input_file(str(path)) or _create_input_file(path, PurePath(path.name))]
    except ValdbError as error:
        return [IngestResult.from_error(path, error)]
    return _exclude_derived_files(inputs) or [
        IngestResult.from_error(path, EMPTY_DIRECTORY_MESSAGE)
    ]


def _is_auxiliary_file(file: InputFile | IngestResult) -> bool:
    """Return whether `file` is a restraint dictionary or structure factors, and so not a model."""
    if (
        isinstance(file, InputFile)
        and file.size_bytes > 0
        and _POSSIBLE_NON_MODEL_PATTERN.fullmatch(file.path.name)
    ):
        with suppress(ValdbError, OSError):  # reported when the file is read as a model
            start = file.read_start(_MAX_INSPECTED_BYTES)
            if is_structure_factor_cif(start):  # unless atoms follow the reflections
                return is_structure_factor_cif(decompress_if_gzipped(file.read_content()))
            return file.size_bytes <= _MAX_INSPECTED_BYTES and is_restraint_dictionary(start)
    return False


def _exclude_derived_files(
    inputs: list[InputFile | IngestResult],
) -> list[InputFile | IngestResult]:
    """Drop the other formats and assembly files of each entry whose mmCIF file is in `inputs`."""
    mmcif_keys, derived_keys = set(), {}
    for file in inputs:
        if isinstance(file, InputFile) and (match := _ENTRY_FILE_PATTERN.fullmatch(file.path.name)):
            parents = file.path.absolute().parents
            directory = next((path for path in parents if path.stem == match["id"]), parents[0])
            if match["derived"]:
                derived_keys[file] = (directory, match["id"])
            else:
                mmcif_keys.add((directory, match["id"]))
    excluded = {file for file, key in derived_keys.items() if key in mmcif_keys}
    return [file for file in inputs if file not in excluded]


def _list_zip_inputs(path: Path) -> list[ZippedInputFile]:
    def is_included_member(name: PurePath) -> bool:
        return _is_included_path(name) and not any(part.startswith(".") for part in name.parts)

    with prefix_errors(path):
        members = list_zip_members(path, is_included_member)
    return [
        ZippedInputFile(path / member.name, member.name, member.size, path, member)
        for member in members
    ]


def _is_included_path(relative_path: PurePath) -> bool:
    return (
        is_input_file(relative_path.name)
        and not _ALPHAFOLD_TEMPLATE_PATTERN.search(relative_path.as_posix())
        and not _NON_COORDINATE_FILE_PATTERN.match(relative_path.name)
    )


def _create_input_file(path: Path, relative_path: PurePath) -> InputFile | IngestResult:
    try:
        return InputFile(path, relative_path, path.stat().st_size)
    except OSError as error:
        return _convert_os_error(error)


def _convert_os_error(error: OSError) -> IngestResult:
    return IngestResult.from_error(error.filename, error)


def _list_directory_inputs(root: Path) -> list[InputFile | IngestResult]:
    errors: list[OSError] = []
    paths = ((path, path.relative_to(root)) for path in _walk_directory(root, errors))
    inputs = [
        _create_input_file(path, relative_path)
        for path, relative_path in paths
        if _is_included_path(relative_path)
    ]
    return [*inputs, *map(_convert_os_error, errors)]


def _walk_directory(root: Path, errors: list[OSError]) -> Iterator[Path]:
    """Yield the input files below `root`, following links. Append each `OSError` to `errors`."""
    visited = set()
    for directory, subdirectories, names in os.walk(root, onerror=errors.append, followlinks=True):
        resolved_path = Path(directory).resolve()
        if resolved_path in visited:  # a symbolic link to a visited directory
            subdirectories.clear()
            continue
        visited.add(resolved_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        yield from (Path(directory, name) for name in sorted(names) if is_input_file(name))
