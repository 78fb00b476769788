"""A fast screen for chains with a surface patch that could lie in a bilayer.

The screen uses only NumPy, residue types and the CA atoms of one chain at a time. It rejects most
soluble structures before an assembly or surface is built or Numba is imported.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from valdb.membrane.bilayer import compute_sigmoid, get_residue_coordinates
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.geometry import compute_lengths
from valdb.structure.structure import Structure

_MAX_HELIX_SPAN = 7.6  # Å from CA i-2 to CA i+2: 6.2 in a helix, about 13 in a strand
_MIN_STRAND_SPAN = 11.0
_MAX_UNBROKEN_SPAN = 15.5  # beyond this the chain is broken
_SIGMOID_WIDTH = 0.4  # Å


PATCH_RADIUS = 16.0  # Å
_PATCH_PSEUDOCOUNT = 2.0  # added to a patch's weight, so that a few residues cannot score high
_PROBE_DISTANCE = 5.0  # Å from CA, along the side-chain direction
_PROBE_RADIUS = 8.0  # Å within which other CA atoms bury the probe
_BURIAL_SCALE = 0.6  # summed neighbor weight at which exposure is 1/e
_MAX_CHUNK_RESIDUES = 1500  # longer chains are split, since the pair count is quadratic


class BackboneShape:
    """Local chain geometry from CA atoms only, which tolerates the broken bonds of a poor model.

    Arrays are indexed by residue. `span` is 0 at chain termini and breaks.
    """

    def __init__(self, structure: Structure) -> None:
        self.ca = get_residue_coordinates(structure)  # (residues, 3) Å
        self.span = np.zeros_like(self.ca)  # (residues, 3) Å from CA i-2 to CA i+2
        span = self.ca[4:] - self.ca[:-4]
        is_continuous = (structure.chain[4:] == structure.chain[:-4]) & (
            compute_lengths(span) < _MAX_UNBROKEN_SPAN
        )
        self.span[2:-2] = span * is_continuous[:, None]
        self.span_length = compute_lengths(self.span)
        helix = compute_sigmoid(_MAX_HELIX_SPAN - self.span_length, _SIGMOID_WIDTH) * (
            self.span_length > 0
        )
        self.helix_strand_weights = np.array(
            [helix, compute_sigmoid(self.span_length - _MIN_STRAND_SPAN, _SIGMOID_WIDTH)]
        )
        """(2, residues): helix and strand membership, each from 0 to 1."""

    def compute_side_chain_directions(self) -> FloatArray:
        """Return (residues, 3) unit vectors away from both adjacent CA atoms; 0 at a break."""
        outward = 2 * self.ca - np.roll(self.ca, 1, axis=0) - np.roll(self.ca, -1, axis=0)
        directions: FloatArray = (
            outward * ((self.span_length > 0) / (compute_lengths(outward) + 1e-9))[:, None]
        )
        return directions


def can_span_membrane(structure: Structure, weights: FloatArray) -> BoolArray:
    """Return a mask of the chains with a patch score above 1; see `iter_patch_scores`."""
    has_patch = np.zeros(len(structure.chain_names), bool)
    for rows, scores in iter_patch_scores(structure, weights[..., None]):
        has_patch[structure.chain[rows.start]] |= scores.max() > 1
    return has_patch


def iter_patch_scores(
    structure: Structure, weights: FloatArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each chain's rows and (2, rows, k) scores, averaged over each residue's patch.

    The first axis is (helix, strand). `weights`, (2, types, 3, k), holds three coefficients per
    residue type: for a constant, for helix or strand membership, and for membership times exposure.
    """
    backbone = BackboneShape(structure)
    probes = backbone.ca + _PROBE_DISTANCE * backbone.compute_side_chain_directions()
    for start, end in pairwise(np.flatnonzero(np.diff(structure.chain, prepend=-1, append=-1))):
        edges = np.linspace(start, end, (end - start) // _MAX_CHUNK_RESIDUES + 2).astype(int)
        for rows in map(slice, edges[:-1], edges[1:]):
            center = np.median(backbone.ca[rows], axis=0)  # single precision needs small numbers
            ca = backbone.ca[rows] - center
            burial = _compute_proximity(probes[rows] - center, ca, _PROBE_RADIUS)
            exposure = np.exp((burial.diagonal() ** 2 - np.vecdot(burial, burial)) / _BURIAL_SCALE)
            shape = backbone.helix_strand_weights[:, rows]
            features = np.stack([np.ones_like(shape), shape, shape * exposure], axis=-1)
            residue_scores = np.einsum(
                "cnt,cntk->cnk", features, weights[:, structure.residue_type[rows]]
            )
            patch = _compute_proximity(ca, ca, PATCH_RADIUS)
            total_weight = np.vecdot(patch, patch)[:, None] + _PATCH_PSEUDOCOUNT
            yield (
                rows,
                np.square(patch, out=patch) @ residue_scores.astype(np.float32) / total_weight,
            )


def _compute_proximity(points: FloatArray, others: FloatArray, radius: float) -> FloatArray:
    """Return (points, others) values 1 - d²/radius², 0 beyond `radius`. Weights are squares."""
    a, b = points / radius, others / radius
    left = np.column_stack([2 * a, 1 - np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), -np.einsum("ij,ij->i", b, b)])
    proximity: FloatArray = left.astype(np.float32) @ right.T.astype(np.float32)
    return proximity.clip(0, 1, out=proximity)
