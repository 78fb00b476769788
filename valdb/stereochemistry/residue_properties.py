"""Descriptive residue columns: ω, χ2, B-factor, occupancy and secondary structure."""

import numpy as np

from valdb.checks.records import ColumnArrays, lookup_labels
from valdb.stereochemistry.backbone import mask_incomplete_backbones
from valdb.structure.arrays import FloatArray
from valdb.structure.features import wrap_angles
from valdb.structure.geometry import compute_chi_angles, compute_omega
from valdb.structure.secondary_structure import SecondaryStructure
from valdb.structure.structure import Structure

_SECONDARY_STRUCTURE_LABELS = ("loop", "helix", "strand")  # by `three_state`


def build_property_columns(
    structure: Structure, secondary_structure: SecondaryStructure | None
) -> ColumnArrays:
    """Return the columns omega, chi2, b_factor, occupancy and secondary_structure."""
    state = secondary_structure.three_state if secondary_structure else -1
    return {
        "omega": wrap_angles(compute_omega(structure)),
        "chi2": wrap_angles(compute_chi_angles(structure)[:, 1]),
        "b_factor": _average_over_atoms(structure, structure.b_factor),
        "occupancy": _average_over_atoms(structure, structure.occupancy),
        "secondary_structure": lookup_labels(
            _SECONDARY_STRUCTURE_LABELS, np.where(mask_incomplete_backbones(structure), -1, state)
        ),
    }


def _average_over_atoms(structure: Structure, values: FloatArray) -> FloatArray:
    """Return each residue's mean of the (residues, slots) `values`; NaN if any is not finite."""
    values = np.where(np.isfinite(values), values, np.nan)
    has_atom = structure.atom_index >= 0
    totals = values.sum(axis=1, dtype=np.float64, where=has_atom)
    means: FloatArray = (totals / has_atom.sum(axis=1)).astype(np.float32)
    return means
