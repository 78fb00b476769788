"""Storage of wwPDB validation reports, and of their agreement with HBOS."""

import hashlib
from collections.abc import Container, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from valdb.archive import tables
from valdb.archive.bulk_copy import copy_records
from valdb.checks.check_input import RESIDUE_ID_COLUMNS
from valdb.checks.records import TableRows
from valdb.errors import ValdbError
from valdb.postgres.connection import load_query

WwpdbResidueKey = tuple[str, int, str, str]
"""Chain, number, insertion code and name."""

# A report that lists a smaller fraction of an entry's residues describes other coordinates.
_MIN_COVERAGE_FRACTION = 0.5
# The fraction of a model's residues and phi angles that must match a report with no entry name.
_MIN_MATCHING_FRACTION = 0.9
# Must match residue_versions.sql. One wwpdb_fits row per residue would take ten times
# the space, and one array per entry would be unpacked again for every residue that is read.
_RESIDUES_PER_FIT_ROW = 64


class WwpdbResidueRecord(NamedTuple):
    """The values of one residue in a validation report."""

    outlier_kinds: list[str] | None = None
    """Empty if the residue has no outlier; None if the report omits the residue."""
    rsrz: float | None = None
    q_score: float | None = None
    phi: float | None = None
    """In degrees. It identifies the coordinates, and is not stored."""
    rscc: float | None = None
    component_kinds: frozenset[str] = frozenset()
    """Further outlier kinds, which are stored only for a residue that is not an amino acid."""


def load_wwpdb_report_content(connection: Connection, entry_id: int) -> bytes | None:
    """Return the unmodified bytes of the report of `entry_id`, or None."""
    report = tables.wwpdb_reports.c
    content: bytes | None = connection.scalar(
        select(report.content).where(report.entry_id == entry_id)
    )
    return content


def find_described_models(
    connection: Connection,
    records: Mapping[WwpdbResidueKey, WwpdbResidueRecord],
    header_id: str | None,
) -> list[str]:
    """Return the names of the local models, or `header_id`, that match `records`."""
    chains, numbers, insertions, residues = map(list, zip(*records, strict=True))
    parameters = {
        "chains": chains,
        "numbers": numbers,
        "insertions": insertions,
        "residues": residues,
        "phi_angles": [record.phi for record in records.values()],
        "header_id": header_id,
        "min_fraction": _MIN_MATCHING_FRACTION,
    }
    return list(connection.scalars(load_query("wwpdb_report_models"), parameters))


def write_wwpdb_report(
    connection: Connection,
    entry_id: int,
    records: Mapping[WwpdbResidueKey, WwpdbResidueRecord],
    content: bytes,
) -> None:
    """Replace the report of `entry_id` with `content`, whose parsed residues are `records`."""
    residue = tables.residues.c
    key = (residue.chain, residue.number, residue.insertion, residue.residue)
    query = select(residue.position, residue.unscored_reason, *key)
    rows = connection.execute(
        query.where(residue.entry_id == entry_id).order_by(residue.position)
    ).all()
    ordered_records = [records.get(row[2:], WwpdbResidueRecord()) for row in rows]
    kinds_by_position = {
        position: record.outlier_kinds for position, record in enumerate(ordered_records)
    }
    covered = [kinds for kinds in kinds_by_position.values() if kinds is not None]
    amino_acids = {row[2:] for row in rows}
    component_types = _load_component_types(connection, entry_id)
    polymer = amino_acids or {key for key, name in component_types.items() if name == "nucleotide"}
    covered_count = len(polymer & records.keys())
    if covered_count < _MIN_COVERAGE_FRACTION * len(polymer):
        raise ValdbError(
            f"it describes only {covered_count:,} of the stored entry's {len(polymer):,} residues. "
            "Ingest the coordinates that it was made from."
        )
    scorable = (kinds_by_position[row.position] for row in rows if row.unscored_reason is None)
    compared = [kinds for kinds in scorable if kinds is not None]

    for table in (
        tables.wwpdb_outliers,
        tables.wwpdb_fits,
        tables.wwpdb_components,
        tables.wwpdb_reports,
    ):
        connection.execute(delete(table).where(table.c.entry_id == entry_id))
    outlier_rows = [
        {"position": position, "kinds": kinds}
        for position, kinds in kinds_by_position.items()
        if kinds != []
    ]
    copy_records(connection, tables.wwpdb_outliers, entry_id, outlier_rows)
    copy_records(connection, tables.wwpdb_fits, entry_id, _build_fit_rows(ordered_records))
    component_records = {key: record for key, record in records.items() if key not in amino_acids}
    component_rows = _build_component_rows(component_records, component_types)
    copy_records(connection, tables.wwpdb_components, entry_id, component_rows)
    report = {
        "entry_id": entry_id,
        "ramachandran_outliers": sum("ramachandran" in kinds for kinds in covered),
        "rotamer_outliers": sum("rotamer" in kinds for kinds in covered),
        "compared": len(compared),
        "flagged": sum(map(bool, compared)),
        "sha256": hashlib.sha256(content).digest(),
        "content": content,
    }
    connection.execute(insert(tables.wwpdb_reports), report)
    recount_wwpdb_agreement(connection, entry_id)


def _load_component_types(connection: Connection, entry_id: int) -> dict[WwpdbResidueKey, str]:
    component = tables.entry_components.c
    query = select(component.type, *(component[name] for name in RESIDUE_ID_COLUMNS))
    return {
        row[1:]: row[0] for row in connection.execute(query.where(component.entry_id == entry_id))
    }


def _build_component_rows(
    records: Mapping[WwpdbResidueKey, WwpdbResidueRecord], stored: Container[WwpdbResidueKey]
) -> TableRows:
    """Return the rows of `wwpdb_components` for `records` with an outlier or a key in `stored`."""
    return [
        dict(zip(RESIDUE_ID_COLUMNS, key, strict=True))
        | {"kinds": kinds, "q_score": record.q_score, "rscc": record.rscc}
        for key, record in records.items()
        if (kinds := sorted(record.component_kinds.union(record.outlier_kinds or ())))
        or key in stored
    ]


def _build_fit_rows(records: list[WwpdbResidueRecord]) -> TableRows:
    """Return the rows of `wwpdb_fits` for `records`, omitting blocks that have no values."""

    def to_nullable_list(values: list[float | None]) -> list[float | None] | None:
        return values if set(values) != {None} else None

    rows = []
    for block, start in enumerate(range(0, len(records), _RESIDUES_PER_FIT_ROW)):
        block_records = records[start : start + _RESIDUES_PER_FIT_ROW]
        arrays = {
            name: to_nullable_list([getattr(record, name) for record in block_records])
            for name in ("rsrz", "q_score", "rscc")
        }
        if any(arrays.values()):
            rows.append({"block": block, **arrays})
    return rows


def recount_wwpdb_agreement(connection: Connection, entry_id: int) -> None:
    """Update the agreement counts of `entry_id`. Call this after its report or scores change."""
    connection.execute(load_query("recount_agreement"), {"id": entry_id})
