"""The five conformational features that the archive stores for each residue (Chen & He 2018).

They are the distances from CA to the centres of mass of the distal block and of the side chain,
and the torsion angles φ, ψ and χ1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from valdb.structure.amino_acids import (
    ATOM_NAMES,
    CA,
    CB,
    ELEMENTS,
    GAMMA,
    HAS_ATOM,
    RESIDUE_TYPES,
    SLOT_COUNT,
    UNK,
    N,
    O,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import compute_dihedral, compute_lengths, compute_phi_psi
from valdb.structure.structure import Structure, cache_per_structure


class FeatureDefinition(NamedTuple):
    """The names, unit and histogram binning of one feature."""

    name: str
    term: str
    """The column that holds the feature's HBOS term."""
    words: str
    """The feature's name in reports."""
    unit: str
    bin_width: float
    bins: int


FEATURES = (
    FeatureDefinition("d_block", "hbos_block", "distal block", "Å", 0.05, 200),
    FeatureDefinition("d_sc", "hbos_sc", "side-chain centre", "Å", 0.05, 200),
    FeatureDefinition("phi", "hbos_phi", "φ", "°", 5.0, 72),
    FeatureDefinition("psi", "hbos_psi", "ψ", "°", 5.0, 72),
    FeatureDefinition("chi1", "hbos_chi1", "χ1", "°", 5.0, 72),
)

# Atom names of each distal block, in the column order of Chen & He's reference tables.
DISTAL_BLOCKS = {
    "ARG": "NE CZ NH1 NH2",
    "ASN": "CG OD1 ND2",
    "ASP": "CG OD1 OD2",
    "CYS": "CB SG",
    "GLU": "CD OE1 OE2",
    "GLN": "CD OE1 NE2",
    "HIS": "CG ND1 CD2 CE1 NE2",
    "ILE": "CD1",
    "LEU": "CG CD1 CD2",
    "LYS": "CE NZ",
    "MET": "SD CE",
    "PHE": "CG CD1 CD2 CE1 CE2 CZ",
    "PRO": "CB CG CD",
    "SER": "OG",
    "THR": "CB OG1 CG2",
    "TRP": "CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "TYR": "OH",
    "VAL": "CB CG1 CG2",
}
SCORED_TYPES = np.array([RESIDUE_TYPES.index(name) for name in DISTAL_BLOCKS])

ATOMIC_MASSES = {"C": 12.0107, "N": 14.0067, "O": 15.9994, "S": 32.065}

UNSCORED_REASONS = (
    None,
    "modified residue",
    "unknown residue",
    "no chi1 (GLY, ALA)",
    "missing atoms",
    "chain end or break",
)


@dataclass(frozen=True, eq=False)
class ResidueFeatures:
    """The features of the residues that can be scored, one row per residue."""

    residue: IntArray  # (rows,) residue indices into the Structure
    residue_type: IntArray  # (rows,)
    values: FloatArray  # (rows, 5) in the order of FEATURES; Å, and degrees from 0 to 360

    def __getitem__(self, mask: BoolArray) -> "ResidueFeatures":
        return ResidueFeatures(self.residue[mask], self.residue_type[mask], self.values[mask])


@cache_per_structure
def assign_unscored_reasons(structure: Structure) -> IntArray:
    """Return each residue's index into `UNSCORED_REASONS`: the first that applies, else 0."""
    conditions = [
        structure.modified,
        structure.residue_type == UNK,
        ~HAS_ATOM[structure.residue_type, GAMMA],
        structure.missing_atoms @ (np.arange(SLOT_COUNT) != O),
        ~(structure.bonded_to_previous & structure.bonded_to_next),
    ]
    return np.select(conditions, list(range(1, len(UNSCORED_REASONS))), 0)


def measure(structure: Structure) -> ResidueFeatures:
    """Return the five features of every residue of `structure` that can be scored.

    `values` has shape (rows, 5), in the order of `FEATURES`: distances in Å, and angles in degrees
    from 0 to 360 (Chen & He 2018, section 2). Residues with an unscored reason have no row.
    """
    residue = np.flatnonzero(assign_unscored_reasons(structure) == 0)
    residue_type = structure.residue_type[residue]
    atom_xyz = structure.xyz.take(structure.atom_index.take(residue, axis=0), axis=0)
    centers = _CENTER_WEIGHTS.take(residue_type, axis=0) @ atom_xyz
    distances = compute_lengths(centers - atom_xyz[:, CA, None])
    phi, psi = compute_phi_psi(structure)
    chi1 = compute_dihedral(*(atom_xyz[:, slot] for slot in (N, CA, CB, GAMMA)))
    angles = np.column_stack([phi[residue], psi[residue], chi1])
    values = np.column_stack([distances, wrap_angles(angles)])
    return ResidueFeatures(residue, residue_type, values.astype(np.float32))


def wrap_angles(angles: FloatArray) -> FloatArray:
    """Return `angles` as the archive stores them: float32 degrees, at least 0 and under 360."""
    # Computed and stored features then fall in the same bin. Rounding keeps an ideal angle, which
    # lies on a bin edge, in one bin under any rotation of the model.
    wrapped: FloatArray = (angles % 360).round(6).astype(np.float32) % 360
    return wrapped


def _compute_center_weights() -> FloatArray:
    """Return (types, 2, slots): each atom's mass fraction in the distal block and side chain."""
    weights = np.zeros((len(RESIDUE_TYPES), 2, SLOT_COUNT))
    for residue_type, block in zip(SCORED_TYPES, DISTAL_BLOCKS.values(), strict=True):
        masses = np.array([ATOMIC_MASSES.get(element, 0.0) for element in ELEMENTS[residue_type]])
        is_member = [np.isin(ATOM_NAMES[residue_type], block.split()), np.arange(SLOT_COUNT) >= CB]
        weights[residue_type] = masses * is_member / (is_member @ masses)[:, None]
    return weights


_CENTER_WEIGHTS = _compute_center_weights()
