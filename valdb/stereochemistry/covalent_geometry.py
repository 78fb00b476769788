"""Covalent geometry: bond and angle z-scores (Engh & Huber), chirality, planarity and scale."""

import math
from typing import NamedTuple

import numpy as np

from valdb.formats.swapped_names import compute_chiral_volumes
from valdb.runtime.jit import njit
from valdb.stereochemistry.engh_huber import CIS_PROLINE_IDEALS, get_ideal_values
from valdb.stereochemistry.topology import (
    D_AMINO_ACIDS,
    SLOT_NAMES,
    build_extended_atom_index,
    has_known_bonds,
    mask_modified_residues,
)
from valdb.stereochemistry.torsions import classify_peptides
from valdb.structure.amino_acids import (
    CA,
    CB,
    GAMMA,
    PRO,
    RESIDUE_ATOMS,
    RESIDUE_TYPES,
    SLOT_COUNT,
    UNK,
    C,
    N,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.structure import Structure

OUTLIER_Z_SCORE = 5.0
_ROUNDING_FACTOR, _EPSILON = (
    1 + 1e-14,
    1e-300,
)  # keep a cosine within ±1, even for collinear or coincident atoms


class _RestraintTable(NamedTuple):
    """NaN-padded restraints: a row per residue type, then cis-proline, then backbone only."""

    slots: IntArray  # (rows, width, 3); a bond's last is -1
    mean: FloatArray  # (rows, width)
    sigma: FloatArray


_CIS_PROLINE_ROW, _BACKBONE_ROW = len(RESIDUE_TYPES), len(RESIDUE_TYPES) + 1
_IDEALS = [
    *(
        (names, get_ideal_values(name))
        for name, names in zip(RESIDUE_TYPES, SLOT_NAMES, strict=True)
    ),
    (SLOT_NAMES[PRO], get_ideal_values("PRO", CIS_PROLINE_IDEALS)),
    (SLOT_NAMES[UNK], get_ideal_values("UNK")),
]


def _build_restraint_table(atom_count: int) -> _RestraintTable:
    rows = [
        [
            (*map(names.index, atoms), *[-1] * (3 - atom_count), *values)
            for atoms, values in ideals.items()
            if len(atoms) == atom_count
        ]
        for names, ideals in _IDEALS
    ]
    width = max(map(len, rows))
    padded = np.array([row + [(-1, -1, -1, np.nan, np.nan)] * (width - len(row)) for row in rows])
    return _RestraintTable(
        padded[..., :3].astype(np.int8), padded[..., 3].copy(), padded[..., 4].copy()
    )


_BOND_RESTRAINTS, _ANGLE_RESTRAINTS = _build_restraint_table(2), _build_restraint_table(3)


class RestraintDeviations(NamedTuple):
    """Deviations from ideal bond lengths (Å) or bond angles (degrees)."""

    evaluated_count: int
    squared_sum: float  # of the deviations of all evaluated restraints
    max_abs_z: FloatArray  # (residues,) the largest |z|; NaN where nothing was measured
    # One row for each outlier. As in wwPDB's reports, a peptide outlier belongs to the residue
    # of its C, except for the angles at N.
    residue: IntArray
    atoms: IntArray  # (outliers, 2 or 3) rows of `xyz`
    value: FloatArray
    ideal: FloatArray


def evaluate_bond_lengths(structure: Structure) -> tuple[RestraintDeviations, FloatArray]:
    """Return the bond deviations of `structure`, and each bond's ratio to its ideal length."""
    deviations, table_row, z = _evaluate_restraints(structure, _BOND_RESTRAINTS, 2)
    excess = z * (_BOND_RESTRAINTS.sigma / _BOND_RESTRAINTS.mean)[table_row]
    return deviations, 1 + excess[np.isfinite(excess)]


def evaluate_bond_angles(structure: Structure) -> RestraintDeviations:
    return _evaluate_restraints(structure, _ANGLE_RESTRAINTS, 3)[0]


def _evaluate_restraints(
    structure: Structure, table: _RestraintTable, atom_count: int
) -> tuple[RestraintDeviations, IntArray, FloatArray]:
    """Return the deviations from `table`, each residue's table row, and its z-scores."""
    table_row = structure.residue_type.astype(np.int8)
    table_row[(table_row == PRO) & classify_peptides(structure).is_cis] = _CIS_PROLINE_ROW
    table_row[mask_modified_residues(structure, ("MSE",))] = _BACKBONE_ROW
    rows, has_unknown_bonds = (
        build_extended_atom_index(structure).copy(),
        ~has_known_bonds(structure),
    )
    rows[has_unknown_bonds] = -1
    rows[np.roll(has_unknown_bonds, 1), SLOT_COUNT:] = -1
    z = np.full((len(structure), table.mean.shape[1]), np.nan)
    max_abs_z = np.full(len(structure), np.nan)
    totals = _compute_z_scores(structure.xyz, rows, table_row, *table, z, max_abs_z)

    residue, column = np.divmod(np.flatnonzero(np.abs(z) > OUTLIER_Z_SCORE), z.shape[1])
    cell = table_row[residue], column
    atoms = rows[residue[:, None], table.slots[cell][:, :atom_count]]
    ideal, outlier_z = table.mean[cell], z[residue, column]
    value = (ideal + outlier_z * table.sigma[cell]).round(8)
    owner = structure.atom_residue[atoms[:, atom_count - 2]]
    return RestraintDeviations(*totals, max_abs_z, owner, atoms, value, ideal), table_row, z


@njit(cache=True, error_model="numpy")
def _compute_z_scores(
    xyz: FloatArray,
    rows: IntArray,
    table_row: IntArray,
    slots: IntArray,
    mean: FloatArray,
    sigma: FloatArray,
    z: FloatArray,
    max_abs_z: FloatArray,
) -> tuple[int, float]:
    """Fill `z` and `max_abs_z`. Return the restraint count and the sum of squared deviations."""
    evaluated_count, squared_sum = 0, 0.0
    for residue in range(len(rows)):
        t = table_row[residue]
        for k in range(slots.shape[1]):
            if slots[t, k, 0] < 0:
                break
            is_angle = slots[t, k, 2] >= 0
            a, b = rows[residue, slots[t, k, 0]], rows[residue, slots[t, k, 1]]
            c = rows[residue, slots[t, k, 2]] if is_angle else a
            if a < 0 or b < 0 or c < 0:
                continue
            u_squared = v_squared = product = 0.0
            for axis in range(3):
                u, v = xyz[a, axis] - xyz[b, axis], xyz[c, axis] - xyz[b, axis]
                u_squared, v_squared, product = (
                    u_squared + u * u,
                    v_squared + v * v,
                    product + u * v,
                )
            value = math.sqrt(u_squared)
            if is_angle:
                value = math.degrees(
                    math.acos(
                        product / math.sqrt(u_squared * v_squared * _ROUNDING_FACTOR + _EPSILON)
                    )
                )
            z[residue, k] = (value - mean[t, k]) / sigma[t, k]
            owner = residue - (slots[t, k, 1 if is_angle else 0] >= SLOT_COUNT)
            if not abs(z[residue, k]) <= max_abs_z[owner]:
                max_abs_z[owner] = abs(z[residue, k])
            evaluated_count += 1
            squared_sum += (value - mean[t, k]) ** 2
    return evaluated_count, squared_sum


_HAS_CHIRAL_CB = np.isin(RESIDUE_TYPES, ("ILE", "THR"))
_MIN_CHIRAL_VOLUME = 1e-6  # Å³; a centre that is coplanar with its neighbours is achiral


class Chirality(NamedTuple):
    """Chirality at CA, and at CB of isoleucine and threonine, as (residues,) masks."""

    is_evaluated: BoolArray
    is_ca_inverted: BoolArray
    is_cb_inverted: BoolArray
    is_d_amino_acid: BoolArray  # D-amino acids that are intended


def evaluate_chirality(structure: Structure) -> Chirality:
    """Return the chirality of `structure`. Modified residues count only if known by name."""
    is_known, is_named_d = (
        has_known_bonds(structure),
        mask_modified_residues(structure, D_AMINO_ACIDS),
    )
    expected = np.where(is_named_d, -1, 1) * is_known
    ca_volume = compute_chiral_volumes(structure.xyz, structure.atom_index[:, [CA, N, C, CB]])
    cb_volume = np.zeros(len(structure))
    has_chiral_cb = _HAS_CHIRAL_CB[structure.residue_type]
    rows = structure.atom_index[has_chiral_cb]
    cb_volume[has_chiral_cb] = compute_chiral_volumes(
        structure.xyz, rows[:, [CB, CA, GAMMA, GAMMA + 1]]
    )
    return Chirality(
        is_evaluated=is_known & (ca_volume != 0),
        is_ca_inverted=ca_volume * expected < -_MIN_CHIRAL_VOLUME,
        is_cb_inverted=cb_volume * expected < -_MIN_CHIRAL_VOLUME,
        is_d_amino_acid=is_named_d | (~is_known & (ca_volume < -_MIN_CHIRAL_VOLUME)),
    )


MAX_PLANE_RMS = 0.08  # Å

PLANAR_GROUPS = {
    "ARG": "NE CZ NH1 NH2",
    "ASN": "CB CG OD1 ND2",
    "ASP": "CB CG OD1 OD2",
    "GLN": "CG CD OE1 NE2",
    "GLU": "CG CD OE1 OE2",
    "HIS": "CB CG ND1 CD2 CE1 NE2",
    "PHE": "CB CG CD1 CD2 CE1 CE2 CZ",
    "TRP": "CB CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "TYR": "CB CG CD1 CD2 CE1 CE2 CZ OH",
}
_MAX_PLANE_ATOMS = max(len(group.split()) for group in PLANAR_GROUPS.values())
_PLANE_SLOT_LISTS = [
    [atoms.index(atom) for atom in PLANAR_GROUPS.get(name, "").split()]
    for name, atoms in zip(RESIDUE_TYPES, RESIDUE_ATOMS, strict=True)
]
_PLANE_ATOM_COUNT = np.array([len(group) for group in _PLANE_SLOT_LISTS])
# Padded with the first atom, which serves as the origin and so adds nothing to any sum.
_PLANE_SLOTS = np.array(
    [group + (group or [0])[:1] * (_MAX_PLANE_ATOMS - len(group)) for group in _PLANE_SLOT_LISTS]
)


def compute_plane_rms(structure: Structure) -> FloatArray:
    """Return each side chain's RMS distance (Å) from its plane; NaN without a complete group."""
    types = structure.residue_type
    residue = np.flatnonzero((_PLANE_ATOM_COUNT[types] > 0) & has_known_bonds(structure))
    rows = structure.atom_index[residue[:, None], _PLANE_SLOTS[types[residue]]]
    xyz = structure.xyz.take(rows, axis=0)
    xyz -= xyz[:, :1]
    atom_count = _PLANE_ATOM_COUNT[types[residue], None, None]
    mean = np.ones((1, _MAX_PLANE_ATOMS)) @ xyz / atom_count
    covariance = xyz.mT @ xyz / atom_count - mean.mT * mean
    min_eigenvalue = np.maximum(np.linalg.eigvalsh(covariance)[:, 0], 0)
    rms = np.full(len(structure), np.nan)
    rms[residue] = np.where(rows.min(axis=1) >= 0, np.sqrt(min_eigenvalue), np.nan)
    return rms


IDEAL_CA_CA_DISTANCE = 3.804  # Å across a trans peptide: the median at atomic resolution
MIN_DISTANCE_COUNT = 50
# Refinement programs and force fields differ by nearly as much.
BOND_SCALE_TOLERANCE, CA_SCALE_TOLERANCE = 0.015, 0.025


class Magnification(NamedTuple):
    """A model's scale relative to ideal geometry, which a wrong pixel or cell size changes."""

    value: float
    is_outlier: bool


def estimate_magnification(structure: Structure, bond_ratios: FloatArray) -> Magnification | None:
    """Return the median of `bond_ratios` or, for a CA trace, of CA–CA distance over its ideal."""
    if len(bond_ratios) >= max(MIN_DISTANCE_COUNT, len(structure)):
        return _compute_median_magnification(bond_ratios, BOND_SCALE_TOLERANCE)
    ca_distances = np.linalg.norm(np.diff(structure.ca, axis=0), axis=1)
    ca_distances = ca_distances[np.isfinite(ca_distances) & (np.diff(structure.number) == 1)]
    return (
        _compute_median_magnification(ca_distances / IDEAL_CA_CA_DISTANCE, CA_SCALE_TOLERANCE)
        if len(ca_distances) >= MIN_DISTANCE_COUNT
        else None
    )


def _compute_median_magnification(ratios: FloatArray, tolerance: float) -> Magnification | None:
    """Return the median of `ratios`, or None if it is near 0 (coincident atoms)."""
    value = float(np.median(ratios))
    return Magnification(value, abs(value - 1) > tolerance) if value > 1e-3 else None
