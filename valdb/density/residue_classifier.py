"""Classify each residue's amino-acid type from the density in its backbone frame.

The input is a patch: standardized map values on a lattice that N, CA and C orient. No other atom
and no residue name is used. A residual network gives the probability of each type and χ1 well.

A weight matrix is (inputs + 1, outputs), with the biases in the last row.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from valdb.density.interpolation import interpolate
from valdb.structure.amino_acids import UNK
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid
from valdb.structure.geometry import compute_backbone_frames
from valdb.structure.structure import Structure

CLASSIFIER_PATH = Path(__file__).with_suffix(".npz")
TYPE_COUNT, CHI1_WELL_COUNT = UNK, 3

# Å. The sphere is centred on the axis from CA to Cβ, and holds the backbone and a tryptophan.
_PATCH_CENTER, _PATCH_RADIUS, _LATTICE_CONSTANT = (2.4, 0.0, 0.0), 5.5, 1.3
_MAX_SIGMAS = 5.0
_CORE_RADIUS = 2.0  # Å from CA; a residue with no data at any of these points is not classified
_RESIDUES_PER_CHUNK = 256  # sized so that a chunk's patches fit in the CPU cache


class ResidueClassifier(NamedTuple):
    layers: Sequence[FloatArray]
    type_frequencies: FloatArray
    """(types,): the prior that the network learned from its training data."""

    def save(self, path: Path) -> None:
        """Write the classifier to `path`, at half precision."""
        arrays = (self.type_frequencies, *self.layers)
        np.savez_compressed(path, *(array.astype(np.float16) for array in arrays))


@cache
def load_classifier(path: Path = CLASSIFIER_PATH) -> ResidueClassifier:
    with np.load(path) as arrays:
        type_frequencies, *layers = (array.astype(np.float32) for array in arrays.values())
    return ResidueClassifier(layers, type_frequencies)


def _generate_patch_points() -> FloatArray:
    """Return (points, 3): a body-centred cubic lattice, which needs the fewest samples."""
    corners = np.mgrid[-5:6, -5:6, -5:6].reshape(3, -1).T
    lattice = _LATTICE_CONSTANT * np.vstack([corners, corners + 0.5])
    points: FloatArray = lattice[np.linalg.norm(lattice, axis=1) <= _PATCH_RADIUS] + _PATCH_CENTER
    return points


PATCH_POINTS = _generate_patch_points()
_IS_CORE_POINT = np.linalg.norm(PATCH_POINTS, axis=1) <= _CORE_RADIUS


def sample_patches(grid: DensityGrid, origins: FloatArray, frames: FloatArray) -> FloatArray:
    """Return (residues, points) values of `grid` in `frames` at `origins`, in units of their SD.

    A row is NaN if it is constant, or if its core is outside the grid or masked.
    """
    values = interpolate(grid, PATCH_POINTS @ frames + origins[:, None]).astype(np.float32)
    values[np.isnan(values)] = 0
    has_data = (values[:, _IS_CORE_POINT] != 0).mean(axis=1) > 0.5
    values -= values.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ij,ij->i", values, values) / len(PATCH_POINTS))
    values /= np.where(has_data & (deviation > 0), deviation, np.nan)[:, None]
    return values.clip(-_MAX_SIGMAS, _MAX_SIGMAS, out=values)


def compute_logits(layers: Sequence[Any], patches: Any) -> Any:
    """Return the (residues, types, χ1 wells) logits of `patches`, for NumPy or JAX arrays."""

    def apply_layer(inputs: Any, weights: Any) -> Any:
        return inputs @ weights[:-1] + weights[-1]

    state = apply_layer(patches, layers[0])
    for expansion, projection in zip(layers[1:-1:2], layers[2:-1:2], strict=True):
        hidden = apply_layer(state, expansion)
        width = hidden.shape[1] // 2
        gate, value = hidden[:, :width], hidden[:, width:]
        state = state + apply_layer(gate * (gate > 0) * value, projection)
        state = state / ((state * state).mean(axis=1, keepdims=True) + 1e-6) ** 0.5
    return apply_layer(state, layers[-1]).reshape(-1, TYPE_COUNT, CHI1_WELL_COUNT)


def compute_likelihood_ratios(
    structure: Structure, grid: DensityGrid, classifier: ResidueClassifier
) -> FloatArray:
    """Return (residues, types): P(density | type) / P(density). NaN where there is no data."""
    frames = compute_backbone_frames(structure)
    ratios = np.full((len(structure), TYPE_COUNT), np.nan, np.float32)
    rows = np.flatnonzero(~structure.lacks_backbone)
    for start in range(0, len(rows), _RESIDUES_PER_CHUNK):
        chunk = rows[start : start + _RESIDUES_PER_CHUNK]
        patches = sample_patches(grid, structure.ca[chunk], frames[chunk])
        probabilities = softmax(compute_logits(classifier.layers, patches), axis=(1, 2))
        ratios[chunk] = probabilities.sum(axis=2) / classifier.type_frequencies
    return ratios
