"""Physically impossible geometry among the heavy atoms of a structure's amino acids.

The thresholds are those of the findings of severity `error`. Unlike the findings, the result
depends only on the atoms of the `Structure`, so it also applies to a trimmed copy.
"""

import gemmi
import numpy as np

from valdb.stereochemistry.atom_types import ELEMENT_SPHERE, RADIUS
from valdb.stereochemistry.attribution import ANGLE_ERROR_THRESHOLD_DEGREES, LENGTH_ERROR_THRESHOLD
from valdb.stereochemistry.bond_graph import sum_covalent_radii
from valdb.stereochemistry.contact_findings import OVERLAP_ERROR_THRESHOLD
from valdb.stereochemistry.covalent_geometry import (
    evaluate_bond_angles,
    evaluate_bond_lengths,
    evaluate_chirality,
)
from valdb.stereochemistry.topology import has_known_bonds, is_linked_to_previous
from valdb.structure.amino_acids import ELEMENTS, RESIDUE_TYPES
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.neighbors import find_neighbor_pairs
from valdb.structure.structure import Structure

_ATOMIC_NUMBER = np.vectorize(lambda symbol: gemmi.Element(symbol).atomic_number)(ELEMENTS)
_CARBON = gemmi.Element("C").atomic_number
_CYSTEINE = RESIDUE_TYPES.index("CYS")
_VDW_RADIUS = RADIUS[ELEMENT_SPHERE]
_MAX_CLASH_DISTANCE = 2 * _VDW_RADIUS[_ATOMIC_NUMBER].max() - OVERLAP_ERROR_THRESHOLD


def mask_violations(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of inverted chirality, impossible bonds or angles, and clashes.

    Conformers are chosen residue by residue and may be incompatible, so the geometry of a residue
    with alternates is exempt, except for its chirality.
    """
    is_exempt = (structure.has_alternates | ~has_known_bonds(structure))[structure.atom_residue]
    chirality = evaluate_chirality(structure)
    is_violation = chirality.is_ca_inverted | chirality.is_cb_inverted
    for outliers, threshold in (
        (evaluate_bond_lengths(structure)[0], LENGTH_ERROR_THRESHOLD),
        (evaluate_bond_angles(structure), ANGLE_ERROR_THRESHOLD_DEGREES),
    ):
        is_error = np.abs(outliers.value - outliers.ideal) >= threshold
        is_violation[outliers.residue[is_error & ~is_exempt[outliers.atoms].any(axis=1)]] = True
    clashes = _find_severe_clashes(structure)
    is_violation[structure.atom_residue[clashes[~is_exempt[clashes].any(axis=1)]]] = True
    return is_violation


def _find_severe_clashes(structure: Structure) -> IntArray:
    """Return the (pairs, 2) overlapping atoms of residues that are not adjacent in a chain.

    Possible cross-links are omitted: two cysteines, or a heteroatom at the length of a bond.
    """
    atoms = find_neighbor_pairs(structure.xyz, _MAX_CLASH_DISTANCE)
    position = np.cumsum(np.where(is_linked_to_previous(structure), 1, 2))[structure.atom_residue]
    atoms = atoms[position[atoms[:, 1]] - position[atoms[:, 0]] > 1]
    residue_type = structure.residue_type[structure.atom_residue[atoms]]
    elements = _ATOMIC_NUMBER[residue_type, structure.atom_slot[atoms]]
    distance = np.linalg.norm(np.diff(structure.xyz[atoms], axis=1)[:, 0], axis=1)
    is_link = np.abs(distance - sum_covalent_radii(elements)) < LENGTH_ERROR_THRESHOLD
    is_link &= (elements != _CARBON).any(axis=1)
    is_link |= (residue_type == _CYSTEINE).all(axis=1)
    overlap = _VDW_RADIUS[elements].sum(axis=1) - distance
    clashes: IntArray = atoms[(overlap >= OVERLAP_ERROR_THRESHOLD) & ~is_link]
    return clashes
