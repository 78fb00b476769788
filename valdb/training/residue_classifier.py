"""Fit the classifier of amino-acid type from density: first on simulated maps, then on real."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from valdb.density.residue_classifier import (
    CHI1_WELL_COUNT,
    PATCH_POINTS,
    TYPE_COUNT,
    ResidueClassifier,
    compute_logits,
    sample_patches,
)
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.density_grid import DensityGrid
from valdb.structure.geometry import compute_backbone_frames, compute_chi_angles
from valdb.structure.structure import Structure
from valdb.training.optimizers import MUON, initialize_weights, minimize_loss

_WIDTH, _HIDDEN_WIDTH, _BLOCK_COUNT = 192, 128, 3
_BATCH_SIZE = 1536
_RADIANS_PER_ANGSTROM = 0.45  # a frame's rotation error, relative to its translation error
_STEPS_PER_SIGMA = 25  # patches are stored as int8


class Examples(NamedTuple):
    patches: NDArray[np.int8]
    """(examples, points), in units of 1 / _STEPS_PER_SIGMA."""
    labels: BoolArray
    """(examples, types, χ1 wells): the residue's type, with every well if χ1 is undefined."""


def sample_examples(
    structure: Structure, grid: DensityGrid, displacement: float, rng: Generator
) -> Examples:
    """Return a patch of `grid` for each standard residue, in a randomly displaced frame.

    `displacement` is the typical error of a backbone atom in Å, per axis.
    """
    rows = np.flatnonzero(
        ~structure.lacks_backbone & ~structure.modified & (structure.residue_type < TYPE_COUNT)
    )
    scale = displacement * rng.lognormal(0, 0.4, (len(rows), 1))
    rotations = Rotation.from_rotvec(
        _RADIANS_PER_ANGSTROM * scale * rng.normal(size=(len(rows), 3))
    ).as_matrix()
    patches = sample_patches(
        grid,
        structure.ca[rows] + scale * rng.normal(size=(len(rows), 3)),
        rotations @ compute_backbone_frames(structure)[rows],
    )
    well = compute_chi_angles(structure)[rows, :1] % 360 // (360 / CHI1_WELL_COUNT)
    is_well = np.isnan(well) | (well == np.arange(CHI1_WELL_COUNT))
    is_type = structure.residue_type[rows, None] == np.arange(TYPE_COUNT)
    has_data = ~np.isnan(patches[:, 0])
    return Examples(
        np.rint(patches[has_data] * _STEPS_PER_SIGMA).astype(np.int8),
        (is_type[:, :, None] & is_well[:, None])[has_data],
    )


def concatenate_examples(parts: Iterable[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def initialize_layers(rng: Generator) -> list[FloatArray]:
    shapes = [
        (len(PATCH_POINTS), _WIDTH),
        *[(_WIDTH, 2 * _HIDDEN_WIDTH), (_HIDDEN_WIDTH, _WIDTH)] * _BLOCK_COUNT,
        (_WIDTH, TYPE_COUNT * CHI1_WELL_COUNT),
    ]
    return [initialize_weights((inputs + 1, outputs), 0.6, rng) for inputs, outputs in shapes]


def train_classifier(
    layers: Sequence[FloatArray],
    sources: Sequence[tuple[Examples, float]],
    step_count: int,
    learning_rate: float,
    rng: Generator,
) -> ResidueClassifier:
    """Continue from `layers` on `sources`: sets of examples, each with its fraction of a batch."""
    batches = _generate_batches(sources, step_count, rng)
    type_frequencies = np.sum(
        [fraction * examples.labels.any(axis=2).mean(axis=0) for examples, fraction in sources], 0
    )
    trained = minimize_loss(_compute_loss, layers, batches, step_count, learning_rate, MUON)
    return ResidueClassifier(trained, type_frequencies)


def _generate_batches(
    sources: Sequence[tuple[Examples, float]], step_count: int, rng: Generator
) -> Iterator[Examples]:
    for _ in range(step_count):
        parts = []
        for examples, fraction in sources:
            rows = rng.integers(len(examples.patches), size=round(fraction * _BATCH_SIZE))
            parts.append(Examples(examples.patches[rows], examples.labels[rows]))
        yield concatenate_examples(parts)


def _compute_loss(layers: Sequence[Any], batch: Examples) -> Any:
    """Return the mean cross-entropy of type and χ1 well. The well only aids learning."""
    logits = compute_logits(layers, batch.patches / np.float32(_STEPS_PER_SIGMA))
    return (
        jax.nn.logsumexp(logits, axis=(1, 2))
        - jax.nn.logsumexp(logits, axis=(1, 2), where=batch.labels)
    ).mean()
