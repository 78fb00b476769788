"""The rows of the view `components`, and the record of which atoms and contacts were checked."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from valdb.checks.declarations import STEREOCHEMISTRY_FINDING_KINDS
from valdb.checks.records import Finding, ResidueId
from valdb.stereochemistry.all_atom_measurements import AllAtomMeasurements
from valdb.stereochemistry.bond_graph import MIN_OCCUPANCY
from valdb.stereochemistry.templates import NO_TEMPLATE
from valdb.structure.arrays import BoolArray
from valdb.structure.atomic_model import DUMMY_RESIDUE_NAME, AtomicModel, ComponentType
from valdb.structure.components import DEUTERIUM, HYDROGEN
from valdb.structure.symmetry import has_unknown_space_group

_MAX_TRACE_ATOMS = 3  # per nucleotide, in a phosphorus trace or a coarse-grained model


def build_component_rows(
    model: AtomicModel, measurements: AllAtomMeasurements | None, findings: Iterable[Finding]
) -> list[dict[str, Any]]:
    """Return the rows in file order. A water has one only if it has an outlier.

    `measurements` is None for a model with superimposed atoms.
    """
    kinds: defaultdict[ResidueId | None, set[str]] = defaultdict(set)
    for finding in findings:
        kinds[finding.component].update(finding.kinds)
        kinds[finding.partner_component].add(finding.kind)
    labels = model.chain_name, model.number, model.insertion, model.residue_name
    is_component = model.residue_type != ComponentType.AMINO_ACID
    residues = np.flatnonzero(is_component & (model.residue_name != DUMMY_RESIDUE_NAME))
    ids = list(map(ResidueId, *(column[residues].tolist() for column in labels)))
    values = _build_value_columns(model, measurements)
    if measurements:  # a finding may account for several clashes, and names one partner
        for residue in np.intersect1d(measurements.clashing_residues, residues):
            kinds[ids[np.searchsorted(residues, residue)]].add("clash")
    outlier_kinds = [kind.name for kind in STEREOCHEMISTRY_FINDING_KINDS if kind.is_outlier]
    type_names = [member.name.lower() for member in ComponentType]
    rows: list[dict[str, Any]] = []
    for residue, residue_id in zip(residues.tolist(), ids, strict=True):
        residue_type, own_kinds = (
            type_names[model.residue_type.item(residue)],
            kinds.get(residue_id),
        )
        if own_kinds or residue_type != "water":
            outliers = own_kinds and ", ".join(name for name in outlier_kinds if name in own_kinds)
            rows.append(
                dict(zip(("chain", "number", "insertion", "residue"), residue_id, strict=True))
                | {"position": len(rows), "type": residue_type, "outliers": outliers or None}
                | {name: column[residue] for name, column in values.items()}
            )
    return rows


def summarize_coverage(
    model: AtomicModel, measurements: AllAtomMeasurements | None, findings: Iterable[Finding]
) -> dict[str, Any]:
    """Return `atom_count` and `symmetry_reason` for the table `stereochemistry_summaries`."""
    symmetry_reason = None
    if measurements is None:
        symmetry_reason = "atoms piled up"
    elif any(finding.kind == "symmetry clash" and finding.is_whole_model for finding in findings):
        symmetry_reason = "the cell does not fit the model"
    elif has_unknown_space_group(model):
        symmetry_reason = f"unknown space group '{model.space_group}'"
    elif measurements.symmetry is None:
        symmetry_reason = "no crystal cell"
    is_counted = _select_heavy_atoms(model, measurements) & ~model.select_type(ComponentType.WATER)
    return {"atom_count": int(is_counted.sum()), "symmetry_reason": symmetry_reason}


def _select_heavy_atoms(model: AtomicModel, measurements: AllAtomMeasurements | None) -> BoolArray:
    """Return a mask of the heavy atoms of `model` that have finite coordinates."""
    has_position: BoolArray = np.isfinite(model.xyz.sum(axis=1))
    if measurements:
        return has_position & measurements.graph.match.is_heavy
    return has_position & ~np.isin(model.element, (HYDROGEN, DEUTERIUM))


def _has_multiple_atoms(model: AtomicModel, is_heavy: BoolArray) -> BoolArray:
    """Return a mask of the residues whose `is_heavy` atoms are not all conformers of one atom."""
    residues, names = model.residue_index[is_heavy], model.atom_name[is_heavy]
    is_new_name = (residues[1:] == residues[:-1]) & (names[1:] != names[:-1])
    return np.bincount(residues[1:][is_new_name], minlength=len(model.residue_type)) > 0


def _build_value_columns(
    model: AtomicModel, measurements: AllAtomMeasurements | None
) -> dict[str, list[Any]]:
    count = len(model.residue_type)
    suite, reason = np.full((2, count), None, object)
    rmsz = np.full((2, count), None, object)
    is_heavy = _select_heavy_atoms(model, measurements)
    atom_counts = np.bincount(model.residue_index[is_heavy], minlength=count)
    unchecked_counts = atom_counts
    if measurements is None:
        reason[:] = "atoms piled up"
    else:
        backbone, geometry = measurements.nucleic_backbone, measurements.geometry
        suite[backbone.residue[backbone.suite != ""]] = backbone.suite[backbone.suite != ""]
        values = np.array([geometry.bond_rmsz, geometry.angle_rmsz]).round(3)
        rmsz[np.isfinite(values)] = values[np.isfinite(values)]
        is_vacant = is_heavy & (model.effective_occupancy < np.float32(MIN_OCCUPANCY))
        vacant_counts = np.bincount(model.residue_index[is_vacant], minlength=count)
        is_trace = (model.residue_type == ComponentType.NUCLEOTIDE) & (
            atom_counts <= _MAX_TRACE_ATOMS
        )
        is_unknown = measurements.graph.match.component_index == NO_TEMPLATE
        is_unmeasured = np.isnan(values).all(axis=0) & (vacant_counts == 0)
        is_unmeasured &= _has_multiple_atoms(model, is_heavy)
        reason[vacant_counts > 0] = "not occupied"
        reason[is_unmeasured] = "no ideal geometry"  # as in a metal cluster
        reason[is_unknown] = "unknown component"
        reason[is_trace] = "incomplete backbone"
        unchecked_counts = np.where(
            is_trace | is_unknown | is_unmeasured, atom_counts, vacant_counts
        )
    return {
        "atom_count": atom_counts.tolist(),
        "unchecked_atom_count": unchecked_counts.tolist(),
        "bond_rmsz": rmsz[0].tolist(),
        "angle_rmsz": rmsz[1].tolist(),
        "suite": suite.tolist(),
        "reason": reason.tolist(),
    }
