"""Names of models, datasets and references; PDB IDs; and which files are PDB entries."""

import re
from pathlib import PurePath

from valdb.errors import UsageError
from valdb.formats.files import STRUCTURE_EXTENSION_PATTERN, sanitize_text

_MAX_NAME_LENGTH = 500
_PDB_ID_PATTERN = re.compile(
    r"(?:pdb_0000)?([1-9][a-z0-9]{3})|pdb_[a-z0-9]{8}", re.ASCII | re.IGNORECASE
)
_ENTRY_FILE_PATTERN = re.compile(
    r"(?:pdb(?=[1-9]))?(\w+)\.(?:cif|mmcif|bcif|pdb|ent)(?:\.gz)?", re.IGNORECASE
)
# C0 and C1 controls, line and paragraph separators, and bidirectional overrides and isolates.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def validate_name(name: str) -> None:
    """Raise `UsageError` unless `name` is valid for a model, a dataset or a reference."""
    if not name.strip() or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
        raise UsageError(f"a name must be one line of 1 to {_MAX_NAME_LENGTH} characters.")
    if name in (".", ".."):  # a browser would remove it from the entry's URL
        raise UsageError(f"{name}: a name cannot be '.' or '..'.")


def parse_pdb_id(text: str) -> str | None:
    """Return the PDB ID that `text` spells, in lower case, or None.

    5a1a, 5A1A and pdb_00005a1a all give `5a1a`. An ID without a short form stays extended.
    """
    match = _PDB_ID_PATTERN.fullmatch(text)
    return (match[1] or match[0]).lower() if match else None


def to_extended_id(pdb_id: str) -> str:
    """Return the 12-character form of `pdb_id`, such as pdb_00005a1a."""
    return pdb_id if pdb_id.startswith("pdb_") else f"pdb_0000{pdb_id}"


def normalize_entry_name(text: str) -> str:
    """Return the stored form of the entry name `text`: a normalized PDB ID, or `text` itself."""
    return parse_pdb_id(text) or text


def parse_id_from_file_name(file_name: str) -> str | None:
    """Return the PDB ID in `file_name`, or None. An assembly file, such as 5a1a.pdb1, has none."""
    match = _ENTRY_FILE_PATTERN.fullmatch(file_name)
    return parse_pdb_id(match[1]) if match else None


def derive_local_name(path: PurePath) -> str:
    """Return the local model name of `path`: the path without its extension.

    The extension stays if the name would otherwise be a PDB ID. Each control character becomes an
    underscore.
    """
    text = _CONTROL_CHARACTER.sub("_", sanitize_text(path.as_posix()))
    name = STRUCTURE_EXTENSION_PATTERN.sub("", text)
    if parse_pdb_id(text):
        return f"{text}.local"
    return text if parse_pdb_id(name) or not name else name


def list_candidate_names(path: PurePath) -> list[str]:
    """Return the names that `path` may be stored under: its PDB ID, if any, and its local name."""
    return [name for name in (parse_id_from_file_name(path.name), derive_local_name(path)) if name]


def derive_model_name(path: PurePath, header_id: str | None, *, is_confirmed: bool = True) -> str:
    """Return the PDB ID in the name of `path` if the file is that entry, or else its local name.

    `header_id` decides if the header has one, and otherwise `is_confirmed`. The default suits a
    file that is not stored, whose name is only a label.
    """
    file_id = parse_id_from_file_name(path.name)
    is_entry = header_id == file_id if header_id else is_confirmed
    return file_id if file_id and is_entry else derive_local_name(path)


def is_pdb_entry(name: str) -> bool:
    """Return whether the entry stored as `name` is a PDB entry rather than a local model.

    `derive_model_name` decides this once, at ingest. The column `entries.pdb_id` is derived from
    the name, for SQL.
    """
    return parse_pdb_id(name) is not None
