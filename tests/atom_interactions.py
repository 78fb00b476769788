"""Brute-force atom interactions, for comparison with the QMEANBrane kernels."""

import numpy as np
from scipy.spatial.distance import cdist

from valdb.qmeanbrane import dimensions


def find_atom_interactions(observations):
    """Return the first atom of each interaction, and its index in the all-atom table."""
    structure, residue = observations.structure, observations.structure.atom_residue
    distance = cdist(structure.xyz, structure.xyz)
    i, j = np.nonzero((distance < 10) & (abs(residue[:, None] - residue) >= 4))
    atom_type = dimensions.ATOM_TYPE[structure.residue_type[residue], structure.atom_slot]
    environment = observations.environment[residue[i]]
    return i, (environment, atom_type[i], atom_type[j], (2 * distance[i, j]).astype(int))
