"""Fitting of the interface model, and of the model that combines the quality score with pLDDT."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from valdb.qmeanbrane.interfaces import measure_interfaces
from valdb.qmeanbrane.network import predict_with_network, run_dense_layers
from valdb.qmeanbrane.parameters import (
    INTERFACE_SHAPES,
    PLDDT_SHAPES,
    InterfaceWeights,
    NetworkWeights,
    PlddtWeights,
    Potentials,
    RotamerLibrary,
)
from valdb.qmeanbrane.plddt import compute_plddt_features
from valdb.structure.arrays import FloatArray
from valdb.structure.structure import select_residues
from valdb.training import docking
from valdb.training.dataset import TrainingProtein
from valdb.training.optimizers import initialize_weights, merge_standardization, minimize_loss
from valdb.training.perturbations import PERTURBATIONS
from valdb.training.samples import TrainingSample

BATCH_SIZE = 256
INTERFACE_EPOCHS, PLDDT_EPOCHS = 100, 10
INTERFACE_NOISE_SIGMA = 0.5  # standard deviations
_LEARNING_RATE = 0.01
_MIN_STANDARD_DEVIATION = 0.05
_INTERFACE_CONTEXT_RADIUS = 17.0  # Å between CA atoms; other residues do not affect the features


class Examples(NamedTuple):
    features: FloatArray
    lddt: FloatArray


def collect_interface_examples(
    dimer: TrainingProtein, library: RotamerLibrary, potentials: Potentials
) -> Examples:
    """Return the interface of `dimer` as it is, repacked, perturbed and in wrong poses."""
    rng, original = dimer.create_generator(), dimer.structure
    perturb = PERTURBATIONS[rng.integers(len(PERTURBATIONS))]
    moves = (perturb, docking.repack_interface, *docking.WRONG_POSES, docking.dock_elsewhere)
    features, targets = [], []
    for pose in (original, *(move(original, library, rng) for move in moves)):
        is_near = docking.mask_interface_residues(pose, _INTERFACE_CONTEXT_RADIUS)
        if is_near.any():
            observations = dimer.compute_observations(library, select_residues(pose, is_near))
            found = measure_interfaces(observations, np.bincount(pose.chain), potentials.all_atom)
            features.append(found.features)
            targets += [docking.compute_interface_target(dimer, pose)] * len(found.features)
    return Examples(np.vstack(features), np.array(targets))


def fit_interface_model(examples: Sequence[Examples], seed: int) -> InterfaceWeights | None:
    """Return the interface model, or None if `examples` has no interface."""
    if not any(len(lddt) for _, lddt in examples):
        return None
    rng = np.random.default_rng(seed)
    weights = [initialize_weights(shape, 1, rng) for shape in INTERFACE_SHAPES.values()]
    return InterfaceWeights(
        *_fit_dense_layers(weights, examples, INTERFACE_EPOCHS, INTERFACE_NOISE_SIGMA, rng)
    )


def fit_plddt_model(
    network: NetworkWeights, samples: Sequence[TrainingSample], seed: int
) -> PlddtWeights | None:
    """Return the pLDDT model for `network`, or None if no sample has pLDDT."""
    examples = [
        _collect_plddt_examples(network, sample, sample.plddt, sample.lddt)
        for sample in samples
        if sample.plddt is not None and sample.lddt is not None
    ]
    if not any(len(lddt) for _, lddt in examples):
        return None
    weights, rng = np.zeros(PLDDT_SHAPES["plddt"]), np.random.default_rng(seed)
    return PlddtWeights(*_fit_dense_layers([weights], examples, PLDDT_EPOCHS, 0, rng))


def _collect_plddt_examples(
    network: NetworkWeights, sample: TrainingSample, plddt: FloatArray, lddt: FloatArray
) -> Examples:
    graph, quality = sample.inputs.graph, predict_with_network(network, sample.inputs)
    features = compute_plddt_features(quality, plddt, graph.sequence_position, graph.chain)
    is_known = np.isfinite(lddt + plddt)
    return Examples(features[is_known], lddt[is_known])


def _fit_dense_layers(
    weights: list[FloatArray],
    examples: Sequence[Examples],
    epochs: int,
    noise_sigma: float,
    rng: np.random.Generator,
) -> list[FloatArray]:
    """Return `weights` fitted to the lDDT of `examples`, for features that are not standardized."""
    features, lddt = (
        np.concatenate(arrays, dtype=np.float32) for arrays in zip(*examples, strict=True)
    )
    mean, spread = features.mean(axis=0), np.maximum(features.std(axis=0), _MIN_STANDARD_DEVIATION)

    def iter_batches() -> Iterator[Examples]:
        while True:
            rows = rng.integers(len(lddt), size=BATCH_SIZE)
            noise = noise_sigma * rng.standard_normal((BATCH_SIZE, len(mean)), np.float32)
            yield Examples((features[rows] - mean) / spread + noise, lddt[rows])

    step_count = 1 + epochs * len(lddt) // BATCH_SIZE
    first, *others = minimize_loss(
        _compute_loss, weights, iter_batches(), step_count, _LEARNING_RATE
    )
    return [merge_standardization(first, mean, spread), *others]


def _compute_loss(weights: list[FloatArray], batch: Examples) -> jax.Array:
    log_odds = run_dense_layers(weights, batch.features)[:, 0]
    return jnp.sum(optax.sigmoid_binary_cross_entropy(log_odds, batch.lddt))
