"""Determine which entry a file is, and whether it may become that entry's next version."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePath

from sqlalchemy import Connection

from valdb.archive import datasets, entry_rows, entry_storage
from valdb.archive.entry_rows import EntryRow
from valdb.errors import UsageError, ValdbError
from valdb.formats.files import decode_text, decompress_if_gzipped
from valdb.formats.format_detection import is_binary_cif
from valdb.formats.identifiers import (
    derive_local_name,
    derive_model_name,
    is_pdb_entry,
    list_candidate_names,
    parse_id_from_file_name,
    validate_name,
)
from valdb.ingest.result import IngestResult
from valdb.ingest.spreadsheets import MetadataTable
from valdb.structure.alignment import is_version_of_same_protein
from valdb.structure.structure import Structure

_RESIDUE_LOSS_WARNING_FRACTION = 0.2  # of the previous version's residues


@dataclass(frozen=True, kw_only=True)
class IdentityOptions:
    """The options that identify a file, in addition to its name and content."""

    name: str | None = None
    pdb: bool = False
    """The file is the PDB entry that its name gives."""
    replace: bool = False
    """The file may replace the entry stored under its name, of any revision or protein."""
    metadata: MetadataTable = field(default_factory=dict)
    from_wwpdb: bool = False
    """The content is the deposited entry, so only a later revision takes precedence."""

    def is_confirmed_pdb_id(self, entry: str | None) -> bool:
        """Return whether the options confirm that a file named for `entry` is that PDB entry."""
        return entry is not None and (self.pdb or self.from_wwpdb or entry in self.metadata)


def validate_local_name(name: str) -> None:
    """Raise `UsageError` unless `name` is valid for a local model."""
    if is_pdb_entry(name):
        raise UsageError(f"{name}: a local model cannot take a PDB ID's name. Try {name}-mine.")
    validate_name(name)


def validate_prefix(prefix: str) -> None:
    """Raise `UsageError` unless `prefix` is a valid relative prefix for model names."""
    validate_name(prefix)
    if prefix.startswith("/") or ".." in PurePath(prefix).parts:
        raise UsageError(f"{prefix}: --prefix cannot be absolute or contain '..'.")


def resolve_entry_name(path: PurePath, header_id: str | None, options: IdentityOptions) -> str:
    """Return the name to store `path` under.

    A file name alone does not make a PDB entry: 2024.pdb is seldom one.
    """
    file_id = parse_id_from_file_name(path.name)
    return options.name or derive_model_name(
        path, header_id, is_confirmed=options.is_confirmed_pdb_id(file_id)
    )


def find_entry_by_digest(
    connection: Connection, sha256: bytes, path: PurePath, options: IdentityOptions
) -> EntryRow | None:
    """Return the current version stored from `path` with digest `sha256`, without parsing it."""
    names = [options.name] if options.name else list_candidate_names(path)
    for name in names[:1] if options.is_confirmed_pdb_id(names[0]) else names:
        if stored := entry_storage.get_current_entry_with_digest(connection, name, sha256):
            return stored
    return None


def find_entry_by_text(
    connection: Connection, content: bytes, candidates: Iterable[EntryRow | None]
) -> EntryRow | None:
    """Return the first of `candidates` whose decompressed text equals that of `content`."""
    for stored in filter(None, candidates):
        stored_content = entry_rows.load_source_content(connection, stored.id)
        if _normalize_content(stored_content) == _normalize_content(content):
            return stored
    return None


def find_entry_by_file_id(
    connection: Connection, name: str, path: PurePath, options: IdentityOptions
) -> EntryRow | None:
    """Return the PDB entry that `path` is named for, if `name` differs from it.

    A file that is stored as a PDB entry matches it even if `options` do not confirm the ID.
    """
    file_id = None if options.name else parse_id_from_file_name(path.name)
    return (
        entry_rows.get_current_entry(connection, file_id) if file_id and file_id != name else None
    )


def _normalize_content(content: bytes) -> bytes | str:
    """Return `content` decompressed, and decoded unless it is BinaryCIF."""
    content = decompress_if_gzipped(content)
    return content if is_binary_cif(content) else decode_text(content)


def is_later_revision(revised: date | None, other_revised: date | None) -> bool:
    """Return whether both dates are known and `revised` is after `other_revised`."""
    return bool(revised and other_revised and revised > other_revised)


def require_later_revision(stored: EntryRow, structure: Structure) -> None:
    """Raise `ValdbError` unless `structure` is a later revision than `stored`."""
    if not is_later_revision(structure.metadata.revised, stored.revised):
        raise ValdbError(
            f"it differs from the stored {stored.name} and is not a later revision of it. "
            "Use --name to keep it as a local model, or --replace."
        )


def get_inherited_metadata(
    connection: Connection,
    previous: EntryRow | None,
    structure: Structure,
    options: IdentityOptions,
) -> dict[str, object]:
    """Return the --metadata fields of `previous` that `structure` inherits as its next version.

    A different protein inherits none, and raises `ValdbError` unless `options.replace` is set.
    """
    if previous is None:
        return {}
    if is_pdb_entry(previous.name) or is_version_of_same_protein(
        entry_storage.load_chain_sequences(connection, previous.id), structure.sequences
    ):
        return get_supplied_metadata(previous)
    if options.replace:
        return {}
    remedy = "another --name" if options.name else "--prefix WORD, which begins each name,"
    raise ValdbError(
        f"the stored {previous.name} is a different protein. "
        f"Give {remedy} to keep both, or --replace."
    )


def find_local_copy(
    connection: Connection, sha256: bytes, name: str, path: PurePath
) -> EntryRow | None:
    """Lock and return the local model that was stored from `path`, if `name` is a PDB ID."""
    if not is_pdb_entry(name):
        return None
    entry_storage.lock_entry_names(connection, derive_local_name(path))
    return entry_storage.get_current_entry_with_digest(connection, derive_local_name(path), sha256)


def remove_local_copy(connection: Connection, copy: EntryRow) -> None:
    """Remove `copy`, unless it has earlier versions or a dataset lists its name."""
    if copy.version == 1 and not datasets.is_in_dataset_list(connection, copy.name):
        entry_storage.remove_entry(connection, copy.name, latest_only=False)


def get_supplied_metadata(entry: EntryRow) -> dict[str, object]:
    """Return the fields of `entry` that came from a --metadata table."""
    return {name: getattr(entry, name) for name in entry.supplied}


def describe_residue_loss(previous: EntryRow | None, structure: Structure) -> str | None:
    """Return a warning if `structure` has far fewer residues than `previous`, or else None."""
    if (
        not previous
        or previous.residues - len(structure) <= _RESIDUE_LOSS_WARNING_FRACTION * previous.residues
    ):
        return None
    return (
        f"{previous.name}: the new version has {len(structure):,} residues, where the last had "
        f"{previous.residues:,}. `valdb remove --latest` with this name brings that back."
    )


def annotate_local_model(
    result: IngestResult, path: PurePath, options: IdentityOptions
) -> IngestResult:
    """Annotate `result` if it is a local model although its file name or --pdb implies an ID."""
    if options.name or is_pdb_entry(str(result.entry)):
        return result
    file_id = parse_id_from_file_name(path.name)
    if not options.pdb and not options.is_confirmed_pdb_id(file_id):
        return replace(result, unconfirmed_id=file_id)
    cause = "its header names another entry" if file_id else "it is named for no PDB entry"
    return replace(result, message=result.message or f"{result.entry}: a local model: {cause}.")
