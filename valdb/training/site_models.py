"""Fitting of the solvation potential and the sequence profile to experimental structures.

Both predict the rotamer type at a site: solvation by logistic regression, the profile by a network.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from valdb.qmeanbrane.dimensions import (
    AMINO_ACID_COUNT,
    CHI1_WELL_COUNT,
    ROTAMER_TYPE_COUNT,
    SOLVATION_INPUT_COUNT,
)
from valdb.qmeanbrane.network import apply_linear_layer, run_dense_layers
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.parameters import PROFILE_SHAPES, TABLE_SHAPES, ProfileWeights
from valdb.qmeanbrane.sites import (
    SIDE_CHAIN_COLUMNS,
    assign_rotamer_types,
    compute_site_features,
)
from valdb.structure.arrays import FloatArray, IntArray
from valdb.training.optimizers import initialize_weights, merge_standardization, minimize_loss

BATCH_SIZE = 512
_MEMBRANE_WEIGHT = 2  # relative to a soluble residue
_MIN_STANDARD_DEVIATION = 0.1


SOLVATION_EPOCHS = 3
_ENVIRONMENT_CORRECTION_SCALE = 0.2  # scale of each environment's correction to the shared table


PROFILE_EPOCHS = 6


class SiteExamples(NamedTuple):
    site_features: FloatArray
    environment: IntArray
    rotamer_type: IntArray
    weight: FloatArray


class SiteDataset:
    """Weighted site examples, with the statistics that standardize their inputs."""

    def __init__(self, chains: Sequence[SiteExamples]) -> None:
        self._examples = SiteExamples(*map(np.concatenate, zip(*chains, strict=True)))
        subsample = self._examples.site_features[:: 1 + len(self) // 20_000].astype(np.float64)
        self._mean = subsample.mean(axis=0).astype(np.float32)
        self._standard_deviation = np.maximum(
            subsample.std(axis=0), _MIN_STANDARD_DEVIATION
        ).astype(np.float32)
        counts = np.bincount(self._examples.rotamer_type, minlength=ROTAMER_TYPE_COUNT) + 1
        self.frequency: FloatArray = (counts / counts.sum()).astype(np.float32)

    def __len__(self) -> int:
        return len(self._examples.weight)

    def count_steps(self, epochs: int) -> int:
        return 1 + epochs * len(self) // BATCH_SIZE

    def iter_batches(self, epochs: int, rng: np.random.Generator) -> Iterator[SiteExamples]:
        """Yield batches for `epochs` epochs, sampling residues in proportion to their weights."""
        probabilities = self._examples.weight / self._examples.weight.sum()
        for rows in rng.choice(len(self), (self.count_steps(epochs), BATCH_SIZE), p=probabilities):
            yield SiteExamples(*(column[rows] for column in self._examples))

    def normalize_inputs(self, inputs: FloatArray) -> FloatArray:
        normalized: FloatArray = (inputs - self._mean) / self._standard_deviation
        return normalized

    def convert_to_raw_input_weights(self, matrix: FloatArray) -> FloatArray:
        """Merge the standardization into `matrix`: (leading inputs + 1, outputs), bias last."""
        inputs = slice(len(matrix) - 1)
        return merge_standardization(matrix, self._mean[inputs], self._standard_deviation[inputs])


def collect_site_examples(
    observations: Observations, rows: IntArray, cluster_size: int
) -> SiteExamples:
    """Return examples for the complete residues in `rows`, weighted by 1 / √`cluster_size`."""
    rows = rows[observations.is_complete[rows]]
    environment = observations.environment[rows]
    weight = np.where(environment > 0, _MEMBRANE_WEIGHT, 1) / cluster_size**0.5
    return SiteExamples(
        compute_site_features(observations)[rows],
        environment,
        assign_rotamer_types(observations)[rows],
        weight,
    )


def fit_solvation(site_dataset: SiteDataset, seed: int) -> FloatArray:
    """Return the solvation tables: (environments, inputs + 1, rotamer types).

    Each is a shared table fitted to all residues, plus a per-amino-acid correction fitted to one
    environment. As in the paper's hybrid potential, the shared table dominates where data are
    sparse.
    """
    environment_count, *shape = TABLE_SHAPES["solvation"]
    log_frequency = np.log(site_dataset.frequency)
    batches = (
        (site_dataset.normalize_inputs(batch.site_features), batch, log_frequency)
        for batch in site_dataset.iter_batches(SOLVATION_EPOCHS, np.random.default_rng(seed))
    )
    shared, correction = minimize_loss(
        _compute_solvation_loss,
        (np.zeros(shape), np.zeros((environment_count, shape[0], AMINO_ACID_COUNT))),
        batches,
        site_dataset.count_steps(SOLVATION_EPOCHS),
    )
    tables = shared + np.tile(_ENVIRONMENT_CORRECTION_SCALE * correction, CHI1_WELL_COUNT)
    tables[:, -1] += log_frequency
    return np.stack([site_dataset.convert_to_raw_input_weights(table) for table in tables])


def fit_profile(site_dataset: SiteDataset, seed: int) -> ProfileWeights:
    """Return the weights of the sequence profile network, trained on `site_dataset`."""
    rng = np.random.default_rng(seed)
    initial_weights = [initialize_weights(shape, 1, rng) for shape in PROFILE_SHAPES.values()]

    def iter_profile_batches() -> Iterator[tuple[FloatArray, IntArray]]:
        for batch in site_dataset.iter_batches(PROFILE_EPOCHS, rng):
            batch.site_features[: BATCH_SIZE // 2, SIDE_CHAIN_COLUMNS] = 0  # as in prediction
            yield site_dataset.normalize_inputs(batch.site_features), batch.rotamer_type

    first, second, last = minimize_loss(
        _compute_profile_loss,
        initial_weights,
        iter_profile_batches(),
        site_dataset.count_steps(PROFILE_EPOCHS),
    )
    return ProfileWeights(site_dataset.convert_to_raw_input_weights(first), second, last)


def _compute_solvation_loss(
    weights: tuple[FloatArray, FloatArray], batch: tuple[FloatArray, SiteExamples, FloatArray]
) -> jax.Array:
    (shared, corrections), (inputs, examples, log_frequency) = weights, batch
    inputs = inputs[:, :SOLVATION_INPUT_COUNT]
    correction = sum(
        apply_linear_layer(inputs, matrix) * (examples.environment == index)[:, None]
        for index, matrix in enumerate(corrections)
    )
    logits = apply_linear_layer(inputs, shared) + log_frequency
    logits += jnp.tile(_ENVIRONMENT_CORRECTION_SCALE * correction, CHI1_WELL_COUNT)
    return jnp.sum(optax.softmax_cross_entropy_with_integer_labels(logits, examples.rotamer_type))


def _compute_profile_loss(
    weights: list[FloatArray], batch: tuple[FloatArray, IntArray]
) -> jax.Array:
    inputs, rotamer_type = batch
    logits = run_dense_layers(weights, inputs)
    return jnp.sum(optax.softmax_cross_entropy_with_integer_labels(logits, rotamer_type))
