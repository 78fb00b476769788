"""Cβ deviation (Lovell et al. 2003): the distance of CB from its ideal position."""

import numpy as np

from valdb.stereochemistry.topology import mask_altered_backbones
from valdb.structure.amino_acids import CB, RESIDUE_TYPES, UNK, C, N
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.geometry import compute_cross_product, normalize_vectors
from valdb.structure.structure import Structure

CBETA_OUTLIER_DEVIATION = 0.25  # Å

# MolProbity's ideal CA–CB length (Å); then C–CA–CB, N–C–CA–CB, N–CA–CB and C–N–CA–CB (degrees).
_DEFAULT_GEOMETRY = (1.530, 110.1, 122.8, 110.5, -122.6)
_GEOMETRY_BY_TYPE = {
    "ALA": (1.536, 110.1, 122.9, 110.6, -122.6),
    "PRO": (1.530, 112.2, 115.1, 103.0, -120.7),
    **dict.fromkeys(("ILE", "THR", "VAL"), (1.540, 109.1, 123.4, 111.5, -122.0)),
}
_GEOMETRY = np.array([_GEOMETRY_BY_TYPE.get(name, _DEFAULT_GEOMETRY) for name in RESIDUE_TYPES])


def _tabulate_direction(angle: FloatArray, torsion: FloatArray) -> FloatArray:
    """Return (3, types, 1): CA→CB along a backbone bond, across it in the plane, and normal."""
    angle, torsion = np.radians(angle), np.radians(np.abs(torsion))
    components = np.cos(angle), np.sin(angle) * np.cos(torsion), np.sin(angle) * np.sin(torsion)
    return np.array(components)[..., None]


_BOND_LENGTH = _GEOMETRY[:, :1]
_DIRECTION_FROM_C = _tabulate_direction(_GEOMETRY[:, 1], _GEOMETRY[:, 2])
_DIRECTION_FROM_N = _tabulate_direction(_GEOMETRY[:, 3], _GEOMETRY[:, 4])


def compute_cbeta_deviations(structure: Structure, is_d_amino_acid: BoolArray) -> FloatArray:
    """Return each residue's Cβ deviation in Å; NaN without N, CA, C and CB in a regular backbone.

    The ideal CB is the mean of the positions built from C and from N, at the ideal bond length.
    """
    types, ca = structure.residue_type, structure.ca
    to_n, to_c = (normalize_vectors(structure.get_coordinates(slot) - ca) for slot in (N, C))
    normal = normalize_vectors(compute_cross_product(to_n, to_c))
    side = np.where(is_d_amino_acid[:, None], -normal, normal)
    direction = np.zeros_like(ca)
    for bond, across, (along_weight, across_weight, normal_weight) in (
        (to_c, compute_cross_product(to_c, normal), _DIRECTION_FROM_C[:, types]),
        (to_n, compute_cross_product(normal, to_n), _DIRECTION_FROM_N[:, types]),
    ):
        direction += along_weight * bond + across_weight * across + normal_weight * side
    ideal = ca + _BOND_LENGTH[types] * normalize_vectors(direction)
    deviations: FloatArray = np.linalg.norm(structure.get_coordinates(CB) - ideal, axis=1)
    is_irregular = (structure.modified & (types == UNK)) | mask_altered_backbones(structure)
    deviations[is_irregular | ~normal.any(axis=1)] = np.nan  # N, CA and C must define a plane
    return deviations
