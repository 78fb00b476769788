"""Peptide geometry (Williams et al. 2018), and the Ramachandran and rotamer torsion classes."""

from typing import NamedTuple

import numpy as np

from valdb.formats.swapped_names import METHYL_SLOTS, compute_chiral_volumes
from valdb.stereochemistry.topology import has_known_bonds, mask_altered_backbones
from valdb.structure.amino_acids import PRO, RESIDUE_TYPES, UNK
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import (
    CHI_COUNT,
    CHI_SLOTS,
    compute_chi_angles,
    compute_dihedral,
    compute_omega,
    compute_phi_psi,
)
from valdb.structure.structure import Structure, cache_per_structure

MAX_PLANAR_TWIST_DEGREES = 30.0


class PeptideGeometry(NamedTuple):
    """The peptide bond before each residue, as (residues,) arrays."""

    omega: FloatArray  # degrees; NaN at a chain's start or break
    is_cis: BoolArray  # before proline too
    is_twisted: BoolArray


@cache_per_structure
def classify_peptides(structure: Structure) -> PeptideGeometry:
    """Return ω and the cis and twisted masks of `structure`."""
    abs_omega = np.abs(compute_omega(structure))
    is_cis = abs_omega < MAX_PLANAR_TWIST_DEGREES
    return PeptideGeometry(
        compute_omega(structure), is_cis, ~is_cis & (abs_omega < 180 - MAX_PLANAR_TWIST_DEGREES)
    )


class TorsionClass(NamedTuple):
    name: str
    periods: tuple[int, ...]  # degrees, for each angle
    outlier_fraction: float  # of reference residues that lie outside the contour
    # Between these multiples of that fraction, trained contours often disagree with MolProbity's.
    borderline_ratios: tuple[float, float]


MIN_FAVORED_PERCENTILE = 0.02
NO_CLASS = -1

# From the development entries of benchmarks/contours.py.
_RAMACHANDRAN_BORDERLINE_RATIOS, _ROTAMER_BORDERLINE_RATIOS = (0.7, 1.3), (0.3, 2.0)

# Williams et al. (2018).
RAMACHANDRAN_CLASSES = tuple(
    TorsionClass(name, (360, 360), fraction, _RAMACHANDRAN_BORDERLINE_RATIOS)
    for name, fraction in {
        "general": 0.0005,
        "glycine": 0.001,
        "cis-proline": 0.002,
        "trans-proline": 0.001,
        "pre-proline": 0.001,
        "isoleucine or valine": 0.001,
    }.items()
)
_GLYCINE, _IS_ILE_OR_VAL = RESIDUE_TYPES.index("GLY"), np.isin(RESIDUE_TYPES, ("ILE", "VAL"))

# Hintze et al. (2016). Proline's ring leaves it one free angle.
_ROTAMER_ANGLE_COUNT = np.where(np.arange(len(RESIDUE_TYPES)) == PRO, 1, CHI_COUNT)
_TWOFOLD_SYMMETRIC_TYPES = ("ASP", "GLU", "PHE", "TYR")
ROTAMER_CLASSES = tuple(
    TorsionClass(
        name,
        (*[360] * (count - 1), 180 if name in _TWOFOLD_SYMMETRIC_TYPES else 360),
        0.003,
        _ROTAMER_BORDERLINE_RATIOS,
    )
    for name, count in zip(RESIDUE_TYPES, _ROTAMER_ANGLE_COUNT.tolist(), strict=True)
    if count
)
TORSION_CLASSES = (*RAMACHANDRAN_CLASSES, *ROTAMER_CLASSES)
_ROTAMER_CLASS = np.where(
    _ROTAMER_ANGLE_COUNT > 0,
    len(RAMACHANDRAN_CLASSES) + np.cumsum(_ROTAMER_ANGLE_COUNT > 0) - 1,
    NO_CLASS,
)


class Torsions(NamedTuple):
    torsion_class: (
        IntArray  # (residues,) index into TORSION_CLASSES; NO_CLASS if an angle is missing
    )
    angles: (
        FloatArray  # (residues, 2 or 4), degrees; a D-amino acid's are those of its mirror image
    )


def compute_backbone_torsions(structure: Structure, is_d_amino_acid: BoolArray) -> Torsions:
    """Return the Ramachandran class and the (φ, ψ) of each residue of `structure`."""
    types, angles = structure.residue_type, np.column_stack(compute_phi_psi(structure))
    is_proline, is_cis = types == PRO, np.abs(classify_peptides(structure).omega) < 90
    conditions = [
        types == _GLYCINE,
        is_proline & is_cis,
        is_proline,
        np.roll(is_proline, -1),
        _IS_ILE_OR_VAL[types],
    ]
    torsion_class = np.select(conditions, range(1, len(RAMACHANDRAN_CLASSES)), 0)
    # A modified residue of type UNK may not be an α-amino acid.
    is_nonstandard = (structure.modified & (types == UNK)) | mask_altered_backbones(structure)
    torsion_class[np.isnan(angles[:, 0] + angles[:, 1]) | is_nonstandard] = NO_CLASS
    return Torsions(torsion_class, np.where(is_d_amino_acid[:, None], -angles, angles))


def compute_side_chain_torsions(structure: Structure, is_d_amino_acid: BoolArray) -> Torsions:
    """Return the rotamer class and the χ angles of each residue of `structure`."""
    types, chi = structure.residue_type, compute_chi_angles(structure)
    is_complete = np.isfinite(chi).sum(axis=1) == CHI_COUNT[types]
    torsion_class = np.where(
        is_complete & has_known_bonds(structure), _ROTAMER_CLASS[types], NO_CLASS
    )
    angles = np.where(is_d_amino_acid[:, None], -chi, chi)
    # The CCD names the methyl groups of DLE and DVA as those of LEU and VAL, not as their mirror
    # images. The last χ of the mirror image then ends at the second methyl group.
    residues = np.flatnonzero(is_d_amino_acid & (METHYL_SLOTS[types, 0] > 0))
    if len(residues):
        slots = METHYL_SLOTS[types[residues]][:, [3, 2, 0, 1]]
        rows = structure.atom_index[residues[:, None], slots]
        is_swapped = compute_chiral_volumes(structure.xyz, rows) < 0
        residues, second_methyl = residues[is_swapped], rows[is_swapped, 3]
        last = CHI_COUNT[types[residues]] - 1
        axis_slots = CHI_SLOTS[types[residues], last + np.arange(3)[:, None]]
        a, b, c = structure.xyz[structure.atom_index[residues, axis_slots]]
        angles[residues, last] = -compute_dihedral(a, b, c, structure.xyz[second_methyl])
    return Torsions(torsion_class, angles)
