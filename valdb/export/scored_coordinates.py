"""Write coordinates with scores: in the B-factor column, or as ModelCIF quality metrics.

PyMOL and Coot colour by B-factor. ModelCIF identifies a residue by its sequence position, so each
polymer is given a sequence.
"""

import math
from collections.abc import Iterator
from importlib.metadata import version
from itertools import count
from typing import Any

import gemmi

from valdb.checks.records import ColumnDefinition
from valdb.checks.registry import CHECKS, DISPLAY_RANGES, SCORE_COLUMN_NAMES
from valdb.formats.checksum import SCORES_REMARK, insert_remark
from valdb.formats.writing import add_mmcif_labels, to_mmcif_document, to_pdb_text
from valdb.report.model import Report
from valdb.report.residues import ResidueRow
from valdb.structure.amino_acids import RESIDUE_ALIASES

_UNKNOWN_RESIDUE_NAME = "UNK"
_MAX_GAP_RESIDUES = 1000  # a larger gap is a numbering offset, not missing residues

# Mol* colours by a local metric whose name contains "QMEAN", so that metric is written first.
_METRIC_NAME_OVERRIDES = {
    "quality": "Quality (after QMEAN)",
    "quality_with_plddt": "Quality with pLDDT",
}
_LOCAL_METRICS = sorted(
    (
        (check, column)
        for check in CHECKS
        for column in check.columns
        if column.name in SCORE_COLUMN_NAMES
    ),
    key=lambda metric: metric[1].name not in _METRIC_NAME_OVERRIDES,
)


def pair_residues(
    model: gemmi.Structure, report: Report
) -> Iterator[tuple[gemmi.Residue, ResidueRow | None]]:
    """Yield each residue of `model` with its row in `report`.

    The row is None for a residue that the report omits, such as a ligand that shares an amino
    acid's number.
    """
    rows_by_id = {
        (row.chain, row.number, row.insertion, row.residue): row for row in report.residues
    }
    for chain in model[0]:
        for residue in chain:
            residue_id = (chain.name, residue.seqid.num or 0, residue.seqid.icode.strip())
            standard_name = RESIDUE_ALIASES.get(residue.name, residue.name)
            yield (
                residue,
                rows_by_id.get((*residue_id, residue.name))
                or rows_by_id.get((*residue_id, standard_name)),
            )


def format_b_factor_legend(score: str) -> str:
    """Return the remark that explains how the B-factors encode `score`."""
    display_range, (factor, unscored_value) = DISPLAY_RANGES[score], _get_b_factor_encoding(score)
    name, max_value = (
        f"{factor} x {display_range.title}" if factor > 1 else display_range.title,
        factor * display_range.maximum,
    )
    range_text = (
        f"0 to {max_value:g} (best)"
        if display_range.good_direction == "high"
        else f"0 (usual) to {max_value:g}"
    )
    return f"{SCORES_REMARK} {name}, {range_text}; {unscored_value:g} is not scored."


def format_with_b_factors(
    model: gemmi.Structure, report: Report, score: str, *, mmcif: bool
) -> str:
    """Set the B-factors of `model` to `score`, and return it as mmCIF or PDB text."""
    factor, unscored_value = _get_b_factor_encoding(score)
    zero_anisotropy = gemmi.SMat33f(0, 0, 0, 0, 0, 0)
    for residue, row in pair_residues(model, report):
        value = getattr(row, score, None)
        b_factor = unscored_value if value is None else round(value * factor, 2)
        for atom in residue:
            atom.b_iso, atom.aniso = b_factor, zero_anisotropy
    legend = format_b_factor_legend(score)
    if mmcif:
        return f"# {legend}\n{to_mmcif_document(model, report.entry).as_string()}"
    return insert_remark(to_pdb_text(model), legend)


def assign_sequence_labels(model: gemmi.Structure, report: Report) -> None:
    """Give each residue of `report` a `label_seq` in `model` that matches its entity sequence."""
    model.setup_entities()
    _merge_split_polymers(model, report)
    add_mmcif_labels(model)
    _complete_entity_sequences(model)


def format_modelcif(model: gemmi.Structure, report: Report) -> str:
    """Return `model` as ModelCIF with the scores of `report`. Unscored residues have no row."""
    model[0].num = 1
    assign_sequence_labels(model, report)
    document = to_mmcif_document(model, report.entry)
    residues_by_row = {row: residue for residue, row in pair_residues(model, report) if row}
    metrics: list[dict[str, Any]] = []
    local_rows: list[dict[str, Any]] = []
    global_rows: list[dict[str, Any]] = []
    for check, column in _LOCAL_METRICS:
        rows = [
            {
                "model_id": 1,
                "label_asym_id": residue.subchain,
                "label_seq_id": residue.label_seq,
                "label_comp_id": residue.name,
                "metric_id": len(metrics) + 1,
                "metric_value": value,
            }
            for row, residue in residues_by_row.items()
            if (value := getattr(row, column.name)) is not None
        ]
        origin = f"{check.name} with {report.parameters.get(check.name) or 'no parameters'}"
        if rows:
            local_rows += rows
            metrics.append(_build_metric_definition(column, "local", origin))
        if (mean := report.measures.get(column.name)) is not None:
            metrics.append(_build_metric_definition(column, "global", f"mean, {origin}"))
            global_rows.append({"model_id": 1, "metric_id": len(metrics), "metric_value": mean})

    # python-modelcif reads in one pass, so a metric is defined before its values.
    block = document.sole_block()
    _add_software_record(block)
    _add_model_list(block, report.entry)
    _set_category(block, "ma_qa_metric", "id", metrics)
    _set_category(block, "ma_qa_metric_global", "ordinal_id", global_rows)
    _set_category(block, "ma_qa_metric_local", "ordinal_id", local_rows)
    return document.as_string()


def _get_b_factor_encoding(score: str) -> tuple[int, float]:
    """Return the multiplier for `score` and the B-factor of unscored atoms.

    That B-factor is beyond the worst score, so no colour ramp shows an unscored atom as good.
    """
    display_range = DISPLAY_RANGES[score]
    factor = 100 if display_range.maximum <= 1 else 1
    return factor, -1 if display_range.good_direction == "high" else math.ceil(
        1.2 * factor * display_range.maximum
    )


def _merge_split_polymers(model: gemmi.Structure, report: Report) -> None:
    """Restore to their polymer the residues that gemmi treats as ligands after a misplaced TER."""
    subchain, previous = "", None
    for residue, row in pair_residues(model, report):
        if row and residue.entity_type != gemmi.EntityType.Polymer:
            residue.entity_type, residue.label_seq = gemmi.EntityType.Polymer, None
            if previous and previous.chain == row.chain:
                residue.subchain = subchain
        subchain, previous = residue.subchain, row


def _complete_entity_sequences(model: gemmi.Structure) -> None:
    """Create entities for the chains of `model` whose declared sequence is missing or wrong."""
    polymers: dict[str, list[gemmi.Residue]] = {}
    for chain in model[0]:
        for residue in chain:
            if residue.entity_type == gemmi.EntityType.Polymer:
                polymers.setdefault(residue.subchain, []).append(residue)
    entity_by_subchain = {
        subchain: entity for entity in model.entities for subchain in entity.subchains
    }
    mismatched_by_sequence: dict[tuple[str, ...], list[str]] = {}
    for subchain, residues in polymers.items():
        if not _is_consistent_with_entity(residues, entity_by_subchain[subchain]):
            mismatched_by_sequence.setdefault(_renumber_sequence_labels(residues), []).append(
                subchain
            )
    polymer_types = {
        subchain: entity.polymer_type for subchain, entity in entity_by_subchain.items()
    }

    mismatched = {
        subchain for subchains in mismatched_by_sequence.values() for subchain in subchains
    }
    for index, entity in reversed(list(enumerate(model.entities))):
        entity.subchains = [subchain for subchain in entity.subchains if subchain not in mismatched]
        if not entity.subchains:
            del model.entities[index]
    used_names = {entity.name for entity in model.entities}
    names = (name for name in map(str, count(1)) if name not in used_names)
    for sequence, subchains in mismatched_by_sequence.items():
        entity = gemmi.Entity(next(names))
        entity.entity_type, entity.polymer_type = (
            gemmi.EntityType.Polymer,
            polymer_types[subchains[0]],
        )
        entity.subchains, entity.full_sequence = subchains, list(sequence)
        model.entities.append(entity)


def _is_consistent_with_entity(residues: list[gemmi.Residue], entity: gemmi.Entity) -> bool:
    sequence = entity.full_sequence if entity.entity_type == gemmi.EntityType.Polymer else []
    alternatives = {label: names.split(",") for label, names in enumerate(sequence, 1)}
    return all(residue.name in alternatives.get(residue.label_seq or 0, ()) for residue in residues)


def _renumber_sequence_labels(residues: list[gemmi.Residue]) -> tuple[str, ...]:
    """Renumber `label_seq` of `residues` from 1, and return the sequence.

    Gaps are preserved, or viewers would draw bonds across them.
    """
    sequence: list[str] = []
    previous = None
    for residue in residues:
        if residue.label_seq != previous:
            if previous is not None:
                sequence += [_UNKNOWN_RESIDUE_NAME] * min(
                    (residue.label_seq or 0) - previous - 1, _MAX_GAP_RESIDUES
                )
            sequence.append(residue.name)
        else:  # another residue type at the same position
            sequence[-1] += f",{residue.name}"
        previous, residue.label_seq = residue.label_seq, len(sequence)
    return tuple(sequence)


def _build_metric_definition(column: ColumnDefinition, mode: str, origin: str) -> dict[str, Any]:
    display_range, description = DISPLAY_RANGES[column.name], column.description.rstrip(".")
    is_normalized = (display_range.maximum, display_range.good_direction) == (1, "high")
    return {
        "name": _METRIC_NAME_OVERRIDES.get(column.name, display_range.title),
        "description": f"{description}; {origin}",
        "type": "normalized score" if is_normalized else "other",
        "type_other_details": None if is_normalized else description,
        "mode": mode,
        "software_group_id": 1,
    }


def _add_model_list(block: gemmi.cif.Block, name: str) -> None:
    _set_category(block, "ma_data", "id", [{"name": name, "content_type": "model coordinates"}])
    model = {
        "model_id": 1,
        "model_name": name,
        "data_id": 1,
        "model_type": "Other",
        "model_type_other_details": "Coordinates as given to valdb",
    }
    _set_category(block, "ma_model_list", "ordinal_id", [model])


def _add_software_record(block: gemmi.cif.Block) -> None:
    """Append valdb to the `_software` category of `block`."""
    columns = block.get_mmcif_category("_software.")
    programs = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    programs.append({"name": "valdb", "classification": "validation", "version": version("valdb")})
    _set_category(block, "software", "pdbx_ordinal", programs)
    _set_category(
        block, "ma_software_group", "ordinal_id", [{"group_id": 1, "software_id": len(programs)}]
    )


def _set_category(
    block: gemmi.cif.Block, category: str, key: str, rows: list[dict[str, Any]]
) -> None:
    """Write `rows` to `category` of `block`, numbered from 1 in the column `key`."""
    if not rows:
        return
    columns = {name: [row.get(name) for row in rows] for name in rows[0] | rows[-1] if name != key}
    block.set_mmcif_category(f"_{category}.", {key: list(range(1, len(rows) + 1)), **columns})
