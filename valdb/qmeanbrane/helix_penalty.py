"""The penalty of a long, isolated helix whose sequence should have a fold.

Such a model has lost all of its tertiary distances, but the network sees only regular local
geometry. It does score a real isolated helix higher, which tells the two apart.
"""

import math

import numpy as np

from valdb.qmeanbrane.graph import ResidueGraph
from valdb.structure.arrays import FloatArray
from valdb.structure.geometry import compute_lengths

# Chosen on the numbered folds (benchmarks/qmeanbrane_helices.py). The penalty has four weights,
# each of which goes from 0 to 1 or from 1 to 0 over its range.
_MAX_PENALTY = 1.4  # log odds; matches the mean true lDDT of soluble chains built as one helix
_RESIDUE_COUNT_RANGE = (40, 60)
_HELICAL_FRACTION_RANGE = (0.7, 0.9)  # exempts a real helix between disordered tails
_CONTACTS_PER_RESIDUE_RANGE = (0.1, 0.5)
_MEAN_QUALITY_RANGE = (0.7, 0.8)

_TURN_RESIDUES = 4
_MAX_TURN_DISTANCE = 8.0  # Å between CA atoms: 6.2 in an α helix, and about 13 in a strand
_MAX_LOCAL_SEPARATION = 12  # rows, so that splitting a helix into chains adds no contacts


def apply_helix_penalty(quality: FloatArray, graph: ResidueGraph) -> FloatArray:
    """Return `quality`, the lDDT of each residue of `graph`, with the assembly's penalty."""
    penalty = compute_helix_penalty(float(quality.mean()), graph)
    return quality / (quality + (1 - quality) * math.exp(penalty)) if penalty else quality


def compute_helix_penalty(mean_quality: float, graph: ResidueGraph) -> float:
    """Return the penalty in log odds; 0 if `graph` has tertiary or quaternary contacts."""
    residue_count = len(graph.node_residue)
    is_contact = np.abs(graph.neighbor - graph.node_residue[:, None]) > _MAX_LOCAL_SEPARATION
    contacts_per_residue = np.sum(graph.weight * is_contact) / residue_count
    return float(
        _MAX_PENALTY
        * np.interp(residue_count, _RESIDUE_COUNT_RANGE, (0, 1))
        * np.interp(_compute_helical_fraction(graph), _HELICAL_FRACTION_RANGE, (0, 1))
        * np.interp(contacts_per_residue, _CONTACTS_PER_RESIDUE_RANGE, (1, 0))
        * np.interp(mean_quality, _MEAN_QUALITY_RANGE, (1, 0))
    )


def _compute_helical_fraction(graph: ResidueGraph) -> float:
    """Return the fraction of residue pairs (i, i + 4) whose CA atoms are as close as in a helix."""
    ca, position = graph.points[:, 0], graph.sequence_position
    is_pair = position[_TURN_RESIDUES:] - position[:-_TURN_RESIDUES] == _TURN_RESIDUES
    is_close = compute_lengths(ca[_TURN_RESIDUES:] - ca[:-_TURN_RESIDUES]) < _MAX_TURN_DISTANCE
    return float(np.sum(is_pair & is_close) / max(is_pair.sum(), 1))
