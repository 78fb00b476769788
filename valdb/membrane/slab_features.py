"""Features that distinguish a true bilayer from the best slab of a soluble protein."""

import numpy as np

from valdb.membrane.bilayer import SlabCandidate, compute_sigmoid
from valdb.membrane.oligomers import Oligomer
from valdb.membrane.screening import BackboneShape
from valdb.structure.amino_acids import IS_CHARGED
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.secondary_structure import HELIX, STRAND

FEATURE_SIGNS = (-1, -1, -1, -1, 1, 1, 1, 1, 1, 1)
"""The sign of each `compute_slab_features` feature: 1 if high values indicate a true bilayer."""
_POLAR_MARGIN = 3.0  # Å inside each plane where polar atoms are still tolerated
_CROSSING_HEIGHT = 8.0  # Å: a crossing runs from this far below the midplane to this far above
_MAX_CROSSING_RESIDUES = 20  # residues; an upright helix needs 11 and a strand 7


def infer_class_index(candidate: SlabCandidate, backbone: BackboneShape) -> int:
    """Return 0 if the core surface of `candidate` is mostly on helices, 1 if on strands."""
    return int(
        np.argmax(
            backbone.helix_strand_weights[:, candidate.residue] @ _compute_core_area(candidate)
        )
    )


def compute_slab_features(
    candidate: SlabCandidate, oligomer: Oligomer, class_index: int
) -> FloatArray:
    """Return the classifier's features for `candidate`, followed by 1 for the intercept."""
    backbone, chain = oligomer.backbone_shape, oligomer.structure.chain
    is_regular = oligomer.secondary_structure.three_state == (HELIX, STRAND)[class_index]
    placement, core_area = candidate.placement, _compute_core_area(candidate)
    area = core_area.sum() + 100  # Å²; pseudocount that damps the fractions of a small area
    layer = np.digitize(
        placement.compute_height(candidate.xyz), [-placement.width / 6, placement.width / 6]
    )
    energies = candidate.atom_energies * compute_sigmoid(placement.compute_depth(candidate.xyz))
    layer_energies = np.bincount(layer, energies, 3) / (
        np.bincount(layer, core_area, 3).mean() + 30
    )
    crossing_count, is_crossing = _find_crossings(placement.compute_height(backbone.ca), chain)
    tilt_cosine = np.abs(backbone.span @ placement.normal) / np.maximum(backbone.span_length, 1)
    features = {
        "energy": np.arcsinh(candidate.compute_energy(placement) / 10),
        "energy_per_area": 100 * energies.sum() / area,
        "max_layer_energy": 100 * layer_energies.max(),
        "sqrt_charged_fraction": np.sqrt(
            core_area @ IS_CHARGED[candidate.residue_type, candidate.slot] / area
        ),
        "log_area": np.log(area),
        "has_crossing": min(crossing_count, 1),
        "log_crossing_count": np.log1p(min(crossing_count, 8)),
        "crossing_area_fraction": core_area @ is_crossing[candidate.residue] / area,
        "secondary_structure_fraction": core_area @ is_regular[candidate.residue] / area,
        "mean_tilt_cosine": core_area @ tilt_cosine[candidate.residue] / area,
    }
    return np.array([*features.values(), 1])


def _compute_core_area(candidate: SlabCandidate) -> FloatArray:
    """Return each atom's area in Å², weighted by its burial in the bilayer core."""
    area: FloatArray = candidate.area * compute_sigmoid(
        candidate.placement.compute_depth(candidate.xyz) - _POLAR_MARGIN
    )
    return area


def _find_crossings(height: FloatArray, chain: IntArray) -> tuple[int, IntArray]:
    """Return the number of direct bilayer crossings, and per residue 1 if it is in one, else 0."""
    outside = np.flatnonzero(np.abs(height) > _CROSSING_HEIGHT)
    first, last = outside[:-1], outside[1:]
    is_crossing = (height[first] * height[last] < 0) & (chain[first] == chain[last])
    is_crossing &= (last - first > 3) & (last - first <= _MAX_CROSSING_RESIDUES)
    edges = np.bincount(first[is_crossing], minlength=len(height))
    edges -= np.bincount(last[is_crossing], minlength=len(height))
    return int(is_crossing.sum()), np.cumsum(edges)
