"""Store and score one structure file in the caller's transaction, and the options for that."""

import hashlib
import json
import math
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePath
from typing import Any, Self

from sqlalchemy import Connection

from valdb import hbos
from valdb.archive import data_files, entry_rows, entry_storage
from valdb.archive.data_files import DataRecord
from valdb.archive.entry_rows import EntryRow
from valdb.archive.scoring_plan import ScoringPlan
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.registry import CHECK_NAMES, DENSITY_CHECK
from valdb.errors import UsageError
from valdb.formats.files import sanitize_text
from valdb.formats.reading import parse_structure
from valdb.ingest import identity
from valdb.ingest.result import IngestResult
from valdb.ingest.scoring import replace_fit, rescore_entry, score_new_entry
from valdb.ingest.spreadsheets import METADATA_DATE_FIELDS, METADATA_FIELDS, MetadataTable
from valdb.ingest.validation_reports import copy_validation_report
from valdb.structure.structure import Structure

BUDGET_VARIABLE = "VALDB_DISK_BUDGET"
DEFAULT_BUDGET_GIGABYTES = 20.0
_MAX_BUDGET_BYTES = 2**63 - 1  # PostgreSQL's bigint


@dataclass(frozen=True)
class StorageOptions(identity.IdentityOptions):
    scoring: ScoringPlan
    data: ExperimentalData | None = None


@dataclass(frozen=True)
class IngestRequest:
    """The options of an ingest. Queued jobs store these fields by name, as JSON."""

    scores: tuple[str, ...] = CHECK_NAMES
    model: str | None = None
    """A key of `archive.qmeanbrane_models`. With None, a stored entry keeps its own model."""
    membrane_class: str | None = None
    name: str | None = None
    replace: bool = False
    metadata: MetadataTable = field(default_factory=dict)
    mirror: str | None = None
    validation: bool = False
    """Fetch wwPDB's validation report with each download."""
    pdb: bool = False
    prefix: str = ""
    restraints: tuple[str, ...] = ()
    """Keys of `archive.restraint_dictionaries`, which add to those of a stored entry."""
    data: dict[str, Any] = field(default_factory=dict)
    """The `DataOptions` of the one model, with an absolute path as text."""
    density: bool = False
    """Download the map or reflections of each PDB entry."""
    disk_budget: float | None = None
    """In GB. With None, the environment of the process that downloads sets it."""

    @property
    def experimental_data(self) -> ExperimentalData | None:
        return ExperimentalData.from_options(**self.data)

    def resolve_budget_bytes(self) -> int:
        """Return `disk_budget`, else $VALDB_DISK_BUDGET, else the default budget, in bytes."""
        source, gigabytes = "--disk-budget", str(self.disk_budget)
        if self.disk_budget is None:
            source, gigabytes = BUDGET_VARIABLE, os.environ.get(BUDGET_VARIABLE, "").strip()
        with suppress(ValueError):
            if 0 < (budget_bytes := float(gigabytes or DEFAULT_BUDGET_GIGABYTES) * 1e9) < math.inf:
                return min(round(budget_bytes), _MAX_BUDGET_BYTES)
        raise UsageError(f"{source} {gigabytes}: give a positive number of gigabytes, such as 20.")

    def validate_density_options(self) -> None:
        """Raise `UsageError` if the options of the density check conflict with any other."""
        data = self.experimental_data
        option = f"--{data.kind}" if data else "--density"
        if self.density and (data or self.name):
            raise UsageError(
                "--density downloads the data of PDB entries, and cannot be combined with "
                f"{option if data else '--name'}."
            )
        if (data or self.density) and DENSITY_CHECK.name not in self.scores:
            raise UsageError(f"{option} is for the density score. Add that to --scores.")
        if self.density:
            self.resolve_budget_bytes()
        elif self.disk_budget is not None:
            raise UsageError("--disk-budget limits the downloads of --density. Add that option.")

    def build_scoring_plan(self, connection: Connection) -> ScoringPlan:
        return ScoringPlan.from_archive(
            connection, self.scores, self.model, self.membrane_class, self.restraints
        )

    def to_scoring_request(self) -> "IngestRequest":
        return IngestRequest(tuple(self.scores), self.model, self.membrane_class)

    def to_storage_options(self, scoring: ScoringPlan) -> StorageOptions:
        return StorageOptions(
            scoring,
            self.experimental_data,
            name=self.name,
            pdb=self.pdb,
            replace=self.replace,
            metadata=self.metadata,
        )

    def to_json(self, entries: Iterable[str | None] = ()) -> dict[str, Any]:
        """Return the fields that differ from the defaults, with the metadata of `entries` only."""
        rows = {name: self.metadata[name] for name in entries if name in self.metadata}
        defaults = vars(IngestRequest())
        field_items = vars(replace(self, metadata=rows)).items()
        changed_fields = {name: value for name, value in field_items if value != defaults[name]}
        json_fields: dict[str, Any] = json.loads(json.dumps(changed_fields, default=date.isoformat))
        return json_fields

    @classmethod
    def from_json(cls, json_fields: dict[str, Any]) -> Self:
        rows = {
            entry: row
            | {name: date.fromisoformat(row[name]) for name in METADATA_DATE_FIELDS & row.keys()}
            for entry, row in json_fields.get("metadata", {}).items()
        }
        return cls(**{**json_fields, "metadata": rows})


def store_structure_file(
    connection: Connection, content: bytes, path: PurePath, options: StorageOptions
) -> IngestResult:
    """Store and score `content`. `path` is relative to the input directory."""
    return identity.annotate_local_model(
        _store_entry_version(connection, content, path, options), path, options
    )


def normalize_score_names(scores: Collection[str]) -> tuple[str, ...]:
    return (scores,) if isinstance(scores, str) else tuple(scores)


def _store_entry_version(
    connection: Connection, content: bytes, path: PurePath, options: StorageOptions
) -> IngestResult:
    sha256 = hashlib.sha256(content).digest()
    if stored := identity.find_entry_by_digest(connection, sha256, path, options):
        return _handle_unchanged_entry(connection, stored, options)

    structure = parse_structure(content, path)
    structure = replace(
        structure, name=identity.resolve_entry_name(path, structure.metadata.header_id, options)
    )
    entry_storage.lock_entry_names(connection, structure.name)
    local_copy = identity.find_local_copy(connection, sha256, structure.name, path)
    previous = entry_rows.get_current_entry(connection, structure.name)
    pdb_entry = identity.find_entry_by_file_id(connection, structure.name, path, options)
    if stored := identity.find_entry_by_text(connection, content, (previous, pdb_entry)):
        return _handle_unchanged_entry(connection, stored, options)
    if previous and previous.pdb_id and not options.replace:
        if options.from_wwpdb:
            if identity.is_later_revision(previous.revised, structure.metadata.revised):
                return _handle_unchanged_entry(connection, previous, options)
        elif entry_storage.has_version_with_digest(connection, previous.name, sha256):
            message = f"{previous.name}: {path} is an earlier version. --replace brings it back."
            return replace(_handle_unchanged_entry(connection, previous, options), message=message)
        else:
            identity.require_later_revision(previous, structure)

    inherited_metadata = identity.get_inherited_metadata(connection, previous, structure, options)
    if local_copy:
        inherited_metadata |= identity.get_supplied_metadata(local_copy)
    available_metadata = {**inherited_metadata, **options.metadata.get(structure.name, {})}
    supplied = {
        name: available_metadata[name]
        for name in available_metadata
        if getattr(structure.metadata, name) is None
    }
    fields = {
        **_build_supplied_fields(supplied),
        "file_name": sanitize_text(path.name),
        "sha256": sha256,
    }
    scoring = options.scoring
    if local_copy:
        scoring = scoring.apply_entry_settings(connection, local_copy)
    if previous and not options.replace:
        scoring = scoring.inherit_dictionaries(connection, previous.restraints)
    fields |= scoring.entry_fields
    if previous and previous.obsolete:
        fields |= {"obsolete": True, "superseded_by": previous.superseded_by}
    entry_id = entry_storage.add_entry_version(connection, structure, previous, fields)
    entry_storage.add_source_content(connection, entry_id, content)
    data, record, fit_warning = _select_data(connection, structure, options, previous, local_copy)
    if record:
        data_files.write_data_record(connection, entry_id, record)
    data = data and data.fill_resolution(fields.get("resolution"))
    check_input = score_new_entry(connection, entry_id, structure, scoring, data)
    if local_copy:
        copy_validation_report(connection, local_copy.id, entry_id)
        identity.remove_local_copy(connection, local_copy)
    warnings = (
        identity.describe_residue_loss(previous, structure),
        _describe_unscorable_structure(structure, check_input.features),
        _format_notes(structure, scoring, structure.notes),
        fit_warning,
    )
    warning = " ".join(filter(None, warnings)) or None
    return IngestResult("replaced" if previous else "new", structure.name, warning, entry_id)


def _select_data(
    connection: Connection,
    structure: Structure,
    options: StorageOptions,
    previous: EntryRow | None,
    local_copy: EntryRow | None,
) -> tuple[ExperimentalData | None, DataRecord | None, str | None]:
    """Return the data of a new version, their record, and a warning if a user's fit is not kept.

    Only `local_copy`, which has the same coordinates, passes its data on.
    """
    if options.data:
        return options.data, DataRecord.from_data(options.data), None
    predecessor = local_copy or previous
    record = data_files.load_data_record(connection, predecessor.id) if predecessor else None
    if not record or record.mirror:
        return None, None, None
    if local_copy and (data := record.find_data()):
        return data, record, None
    warning = (
        f"{structure.name}: this version has no fit to {record.file_name}. "
        f"Ingest it again with --{record.kind} FILE."
    )
    return None, None, warning


def _handle_unchanged_entry(
    connection: Connection, stored: EntryRow, options: StorageOptions
) -> IngestResult:
    """Apply the --metadata table to the fields that the file of `stored` does not provide.

    Rescore `stored` if --restraints changes its dictionaries, or --map or --reflections its data.
    """
    available_metadata = options.metadata.get(stored.name, {})
    editable_fields = [
        name for name in available_metadata if name in stored.supplied or not getattr(stored, name)
    ]
    if any(getattr(stored, name) != available_metadata[name] for name in editable_fields):
        supplied = identity.get_supplied_metadata(stored)
        supplied |= {name: available_metadata[name] for name in editable_fields}
        entry_storage.update_entry(connection, stored.id, _build_supplied_fields(supplied))
    result = None
    if options.scoring.dictionaries:
        result = _rescore_with_dictionaries(connection, stored.name, options.scoring)
    if options.data:
        record = DataRecord.from_data(options.data)
        fitted = replace_fit(connection, stored.name, options.scoring, options.data, record)
        result = result or (fitted if fitted.status == "scored" else None)
    if result:
        return result
    message = None
    if ignored_options := options.scoring.list_differing_options(stored):
        message = (
            f"{stored.name}: already stored, so {' and '.join(ignored_options)} changed nothing. "
            "Give it to `valdb score` with this name."
        )
    return IngestResult("unchanged", stored.name, message, stored.id)


def _rescore_with_dictionaries(
    connection: Connection, name: str, scoring: ScoringPlan
) -> IngestResult | None:
    """Add the dictionaries of `scoring` to entry `name` and rescore it. None if it has them."""
    entry_storage.lock_entry_names(connection, name)
    entry = entry_rows.require_entry(connection, name)
    scoring = scoring.inherit_dictionaries(connection, entry.restraints)
    if scoring.dictionary_keys == (entry.restraints or []):
        return None
    result = rescore_entry(connection, name, scoring)
    content = entry_rows.load_source_content(connection, entry.id)
    structure = replace(parse_structure(content, PurePath(entry.file_name)), name=name)
    return result.add_message(_format_notes(structure, scoring))


def _format_notes(
    structure: Structure, scoring: ScoringPlan, reading_notes: Iterable[str] = ()
) -> str | None:
    """Return one line with `reading_notes` and the dictionaries that do not match `structure`."""
    notes = list(reading_notes)
    if scoring.dictionaries:  # the import loads Numba, which HBOS alone does not need
        from valdb.stereochemistry.restraint_matching import describe_restraint_mismatches

        notes += describe_restraint_mismatches(structure.atomic_model, scoring.dictionaries)
    return f"{structure.name}: {' '.join(notes)}" if notes else None


def _build_supplied_fields(values: dict[str, Any]) -> dict[str, Any]:
    return {**values, "supplied": [name for name in METADATA_FIELDS if name in values]}


def _describe_unscorable_structure(
    structure: Structure, features: hbos.ResidueFeatures
) -> str | None:
    if not len(structure):
        return f"{structure.name}: stored; it has no amino acids, and so no HBOS or quality scores."
    if not len(features.residue):
        return f"{structure.name}: stored, but HBOS can score none of its residues; see its report."
    return None
