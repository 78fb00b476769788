"""Attribute outliers to atoms: one misplaced atom distorts many bonds, torsions and contacts."""

from typing import NamedTuple

import numpy as np

from valdb.stereochemistry.measurements import GeometryMeasurements
from valdb.structure.amino_acids import CA, CB
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

# No well-determined residue deviates this much. Normalized deviations are in these units.
LENGTH_ERROR_THRESHOLD, ANGLE_ERROR_THRESHOLD_DEGREES = 0.3, 30.0  # Å, degrees
MIN_MISPLACED_DEVIATION = 0.5  # normalized; a misplaced atom explains the outliers around it
NO_SOURCE = -1


class Distortions(NamedTuple):
    """The worst bond or angle outlier attributed to each residue, one row per residue."""

    residue: IntArray
    source_atom: IntArray
    atoms: IntArray  # (rows, 3); a bond's first atom comes twice
    value: FloatArray
    ideal: FloatArray
    normalized_deviation: FloatArray
    outlier_count: IntArray  # outliers attributed to the residue


class OutlierAttribution(NamedTuple):
    distortions: Distortions
    is_misplaced: BoolArray  # (atoms + 1,); the last element is for index -1 (no atom)
    source_residue: IntArray  # (atoms,) the residue that displaces it or its H, or NO_SOURCE
    covalent_outliers: list[
        tuple[str, int, int]
    ]  # of bonds and angles: kind, residue, source residue


def compute_outlier_attribution(measurements: GeometryMeasurements) -> OutlierAttribution:
    """Return the source atoms of the bond, angle and chirality outliers in `measurements`."""
    structure, bonds, angles = measurements.structure, measurements.bonds, measurements.angles
    atoms = np.vstack([bonds.atoms[:, [0, 0, 1]], angles.atoms])
    value, ideal = np.append(bonds.value, angles.value), np.append(bonds.ideal, angles.ideal)
    is_angle = atoms[:, 0] != atoms[:, 1]
    deviation = np.abs(value - ideal) / np.where(
        is_angle, ANGLE_ERROR_THRESHOLD_DEGREES, LENGTH_ERROR_THRESHOLD
    )

    # The source is the outlier's atom with the largest total deviation; in a tie, the outermost.
    contributions = np.column_stack([deviation * is_angle, deviation, deviation])
    atom_totals = np.bincount(atoms.ravel(), contributions.ravel())[atoms]
    source_atom = np.where(
        atom_totals >= atom_totals.max(axis=1, keepdims=True) - 1e-9, atoms, -1
    ).max(axis=1)
    residue = structure.atom_residue[source_atom]
    order = np.lexsort((-deviation, residue))
    _, first, count = np.unique(residue[order], return_index=True, return_counts=True)
    columns = residue, source_atom, atoms, value, ideal, deviation
    distortions = Distortions._make([*(column[order[first]] for column in columns), count])

    is_misplaced = np.zeros(len(structure.xyz) + 1, bool)
    source_residue = np.full(len(structure.xyz), NO_SOURCE)
    severe_rows = order[deviation[order] >= MIN_MISPLACED_DEVIATION][::-1]
    is_misplaced[source_atom[severe_rows]] = True
    source_residue[atoms[severe_rows]] = residue[severe_rows, None]
    slot = structure.atom_slot
    is_inverted = measurements.outliers["chirality"][structure.atom_residue] & (
        (slot == CA) | (slot >= CB)
    )
    is_misplaced[:-1] |= is_inverted
    source_residue[is_inverted] = structure.atom_residue[is_inverted]
    kinds = np.where(is_angle, "bond angle", "bond length")
    owners = np.append(bonds.residue, angles.residue)
    covalent_outliers = list(zip(kinds.tolist(), owners.tolist(), residue.tolist(), strict=True))
    return OutlierAttribution(distortions, is_misplaced, source_residue, covalent_outliers)
