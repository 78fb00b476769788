"""Penalties for deviations from ideal geometry, which can only lower the network's score.

Experimental structures are less ideal than predicted models, so an unconstrained network would
learn to reward such deviations.
"""

import numpy as np

from valdb.qmeanbrane.dimensions import CONFORMATION_BINS
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.parameters import Potentials, RotamerLibrary
from valdb.structure.amino_acids import CA, CB, PRO, RESIDUE_TYPES, SLOT_COUNT, C, N, O
from valdb.structure.arrays import FloatArray
from valdb.structure.geometry import compute_chi_angles, compute_ideal_cbeta, compute_lengths

# Ideal distances in Å across a peptide bond: (atom, atom of the next residue, distance).
_IDEAL_PEPTIDE_DISTANCES = ((C, N, 1.33), (CA, N, 2.43), (O, N, 2.25), (C, CA, 2.43))
_LENGTH_UNIT = 0.05  # Å
_SCALE_UNIT = 0.01
_MAX_SCALE_DEVIATION = 0.3  # Å; a larger deviation indicates a misplaced atom, not a scale error
_STAGGERED_CHI_COUNT = {
    "ARG": 3,
    "LYS": 4,
    "GLN": 2,
    "GLU": 2,
    "ILE": 2,
    "LEU": 2,
    "MET": 2,
    "PRO": 0,
}
_IS_STAGGERED = np.arange(4) < np.array(
    [[_STAGGERED_CHI_COUNT.get(name, 1)] for name in RESIDUE_TYPES]
)

# lDDT is insensitive to short bonds and small clashes, so training cannot fit their weights. These
# log-odds weights, one per penalty, apply only in prediction; training would cancel them.
_FIXED_WEIGHT_BY_KIND = np.array(
    [0.12, 0.05, 0.08, 0.05, 0.1, 0.1, 0.1, 0.03, 0.04, 0.05], np.float32
)
FIXED_PENALTY_WEIGHTS = np.tile(_FIXED_WEIGHT_BY_KIND / 2, 2)


def compute_geometry_penalties(
    observations: Observations, potentials: Potentials, library: RotamerLibrary
) -> FloatArray:
    """Return (residues, GEOMETRY_PENALTY_COUNT) non-negative penalties.

    The first half of the columns is per residue; the second half is its spatially smoothed mean.
    """
    structure = observations.structure
    deviation = np.linalg.norm(observations.cbeta - compute_ideal_cbeta(structure), axis=1)
    eclipsed = (1 + np.cos(3 * np.radians(compute_chi_angles(structure)))) ** 2 / 2
    penalties = np.column_stack(
        [
            *_compute_covalent_penalties(observations, library),
            np.log1p((deviation / (4 * _LENGTH_UNIT)) ** 2),
            _compute_peptide_twist_penalty(observations),
            np.log1p(4 * observations.sum_backbone_and_side_chain(observations.contacts.overlap)),
            lookup_torsion_rarity(observations, observations.phi_psi, potentials.backbone) / 3,
            lookup_torsion_rarity(observations, observations.chi, potentials.rotamer) / 3,
            np.nansum(eclipsed * _IS_STAGGERED[structure.residue_type], axis=1),
        ]
    )
    penalties = np.nan_to_num(penalties.astype(np.float32))[observations.source_residue]
    return np.hstack([penalties, observations.spatial_smoother.smooth(penalties)])


def lookup_torsion_rarity(
    observations: Observations, angles: FloatArray, table: FloatArray
) -> FloatArray:
    """Return −ln(density / peak density) of each residue's two `angles`; 0 where undefined."""
    residues, cells = observations.bin_angle_pairs(angles, CONFORMATION_BINS)
    rarity = np.zeros(len(observations.structure))
    rarity[residues] = np.maximum(table[cells], 0)
    return rarity


def _compute_covalent_penalties(
    observations: Observations, library: RotamerLibrary
) -> list[FloatArray]:
    """Return the penalties for rigid distances: backbone, side chain and chain scale."""
    structure, residue_count = observations.structure, len(observations.structure)
    types, first, second = np.nonzero(library.rigid_distance > 0)
    is_own_type = observations.lookup_type.astype(np.int8)[:, None] == types.astype(np.int8)
    residue, row = np.divmod(np.flatnonzero(is_own_type), len(types))
    ideal = library.rigid_distance[types, first, second][row]
    first, second = first[row], second[row]
    ends = [structure.atom_index.take(SLOT_COUNT * residue + slot) for slot in (first, second)]
    start, end = (structure.xyz.take(atoms, axis=0) for atoms in ends)
    distance = compute_lengths(end - start)
    ideal = np.where((ends[0] >= 0) & (ends[1] >= 0), ideal, distance)
    squared = np.bincount(2 * residue + (second > CB), (distance - ideal) ** 2, 2 * residue_count)
    backbone, side_chain = squared.reshape(-1, 2).T.astype(np.float64)
    for atom, next_atom, length in _IDEAL_PEPTIDE_DISTANCES:
        bond = np.roll(
            structure.get_coordinates(next_atom), -1, axis=0
        ) - structure.get_coordinates(atom)
        deviation = np.nan_to_num(np.linalg.norm(bond, axis=1) - length) * structure.bonded_to_next
        backbone += (deviation**2 + np.roll(deviation**2, 1)) / 2
    chain, chain_count = structure.chain[residue], len(structure.chain_names)
    deviation_sum = np.bincount(
        chain, np.clip(distance - ideal, -_MAX_SCALE_DEVIATION, _MAX_SCALE_DEVIATION), chain_count
    )
    scale = np.abs(deviation_sum) / np.maximum(np.bincount(chain, ideal, chain_count), 1)
    lengths = (np.log1p(part / (3 * _LENGTH_UNIT) ** 2) for part in (backbone, side_chain))
    return [*lengths, np.log1p(scale / _SCALE_UNIT)[structure.chain]]


def _compute_peptide_twist_penalty(observations: Observations) -> FloatArray:
    """Return the ω penalty: 0 for planar trans, or cis before proline; at most about 3."""
    is_pre_proline = np.roll(observations.structure.residue_type == PRO, -1)
    cosine = np.cos(np.radians(observations.omega))
    twist: FloatArray = np.log1p(10 * (1 + np.where(is_pre_proline, -np.abs(cosine), cosine)))
    return twist
