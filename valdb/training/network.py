"""The loss and the training of the graph network, on the lDDT of models and of decoys."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator

from valdb.qmeanbrane.network import (
    NetworkInputs,
    compute_log_odds,
    compute_logistic,
    run_forward_pass,
)
from valdb.qmeanbrane.parameters import NETWORK_SHAPES, NetworkWeights
from valdb.structure.arrays import FloatArray
from valdb.training.batches import Batch, WeightedSamples, compute_group_means, iter_batches
from valdb.training.optimizers import ADAMW, MUON, initialize_weights, minimize_loss
from valdb.training.samples import TrainingSample

STEPS_PER_MODEL, CONTINUED_STEPS_PER_MODEL = 2.5, 0.5
LEARNING_RATE, CONTINUED_LEARNING_RATE = 0.008, 0.002
# Of the change that continued training makes. The mean of the initial and the final weights was
# more accurate than the final ones on the development fold.
CONTINUED_CHANGE_FRACTION = 0.5
CORRELATION_LOSS_WEIGHT = 0.1  # per residue, of the correlation with lDDT within its model
TRUNCATION_PENALTY = 0.03  # of lDDT, for a whole side chain
RANKING_MARGIN = 0.002  # lDDT by which a decoy's mean should be below its original's
RANKING_LOSS_WEIGHT = 0.3
_RANKING_RAMP_WIDTH = 0.01  # margin violation at which the ranking gradient has full weight
_MIN_VARIANCE = 0.02**2  # of lDDT within a model; limits the gradient of a uniform one
_MIN_SPREAD = 0.05
# Continued training keeps the initial network's predictions, except for these kinds of decoy.
_RETRAINED_DECOY_KINDS = ("shift", "helix", "docking")
_INITIALIZATION_GAINS = {"own": 0.7, "other": 0.7, "update": 0.3, "last": 0.1}
_MATRIX_NAMES = NetworkWeights._fields[2:]
_OPTIMIZER = optax.partition(
    {"muon": MUON, "adamw": optax.chain(ADAMW, optax.scale(3 / 8))},
    {name: "adamw" if name == "last" else "muon" for name in _MATRIX_NAMES},
)


def add_initial_predictions(sample: TrainingSample, initial: NetworkWeights) -> TrainingSample:
    """Return an experimental `sample` with the predictions of `initial` as further targets.

    They limit how much continued training forgets of the data that it does not see again.
    """

    def predict_lddt(inputs: NetworkInputs) -> FloatArray:
        return compute_logistic(compute_log_odds(initial, inputs))

    if sample.lddt is not None:
        return sample
    decoys = [
        decoy
        if decoy.kind in _RETRAINED_DECOY_KINDS
        else decoy._replace(initial_lddt=predict_lddt(decoy.inputs))
        for decoy in sample.decoys
    ]
    return sample._replace(decoys=decoys, initial_lddt=predict_lddt(sample.inputs))


def fit_network(
    models: WeightedSamples, entries: WeightedSamples, initial: NetworkWeights | None, seed: int
) -> NetworkWeights:
    """Return weights trained on `models` and experimental `entries`, from `initial` if given.

    The optimizer fits a change to base weights, so weight decay acts toward `initial`, not zero.
    """
    rng = np.random.default_rng(seed)
    zeros = NetworkWeights(*(np.zeros(shape, np.float32) for shape in NETWORK_SHAPES.values()))
    if initial is None:
        base = _fit_normalization(zeros, [*models.samples, *entries.samples])
        change = _draw_random_matrices(rng)
        steps_per_model, rate, fraction = STEPS_PER_MODEL, LEARNING_RATE, 1.0
    else:
        base, change = initial, {name: getattr(zeros, name) for name in _MATRIX_NAMES}
        steps_per_model, rate = CONTINUED_STEPS_PER_MODEL, CONTINUED_LEARNING_RATE
        fraction = CONTINUED_CHANGE_FRACTION
    batches = ((base, batch) for batch in iter_batches(models, entries, base, rng))
    step_count = 1 + int(steps_per_model * len(models.samples))
    change = minimize_loss(_compute_change_loss, change, batches, step_count, rate, _OPTIMIZER)
    return _add_change(base, {name: fraction * matrix for name, matrix in change.items()})


def compute_loss(log_odds: FloatArray, batch: Batch) -> jax.Array:
    """Return the loss of the predicted `log_odds` of `batch`, summed over its nodes."""
    predicted = jax.nn.sigmoid(log_odds)
    # The errors of the original and of the perturbation add in quadrature.
    combined_lddt = 1 - jnp.hypot(
        1 - jax.lax.stop_gradient(predicted)[batch.source], 1 - batch.decoy_lddt
    )
    decoy_target = jnp.maximum(combined_lddt - TRUNCATION_PENALTY * batch.truncated_fraction, 0)
    targets = jnp.stack([batch.model_lddt, batch.entry_lddt, batch.initial_lddt, decoy_target])
    cross_entropy = optax.sigmoid_binary_cross_entropy(log_odds, jnp.nan_to_num(targets))
    return (
        jnp.sum(cross_entropy, where=jnp.isfinite(targets))
        + CORRELATION_LOSS_WEIGHT * _compute_correlation_loss(predicted, batch)
        + RANKING_LOSS_WEIGHT * _compute_ranking_loss(predicted, batch)
    )


def _compute_correlation_loss(predicted: jax.Array, batch: Batch) -> jax.Array:
    """Return 1 − r within each model, times its length.

    Unlike cross-entropy, r weighs the small errors of a nearly correct model like large ones.
    """
    is_labeled = jnp.isfinite(batch.model_lddt)
    weight = is_labeled[:, None].astype(np.float32)
    values = jnp.column_stack([predicted, jnp.nan_to_num(batch.model_lddt)])
    centered = values - compute_group_means(values, weight, batch.graph_start)
    variance = compute_group_means(centered**2, weight, batch.graph_start) + _MIN_VARIANCE
    z_scores = centered / jnp.sqrt(variance)
    return jnp.sum(1 - z_scores[:, 0] * z_scores[:, 1], where=is_labeled)


def _compute_ranking_loss(predicted: jax.Array, batch: Batch) -> jax.Array:
    """Return the loss of the decoys whose mean is not `RANKING_MARGIN` below their original's."""
    is_decoy = jnp.isfinite(batch.decoy_lddt)
    gain = compute_group_means(
        predicted - predicted[batch.source], is_decoy.astype(np.float32), batch.graph_start
    )
    violation = jax.nn.relu(gain + RANKING_MARGIN) / _RANKING_RAMP_WIDTH
    return _RANKING_RAMP_WIDTH * jnp.sum(optax.huber_loss(violation, delta=2), where=is_decoy)


def _compute_change_loss(
    change: dict[str, FloatArray], base_and_batch: tuple[NetworkWeights, Batch]
) -> jax.Array:
    base, batch = base_and_batch
    network = _add_change(base, change)
    log_odds = run_forward_pass(network, batch.features, batch.geometry_penalties, batch.edges)
    return compute_loss(log_odds - batch.docking_penalty[:, 0], batch)


def _add_change(base: NetworkWeights, change: dict[str, FloatArray]) -> NetworkWeights:
    return base._replace(**{name: getattr(base, name) + matrix for name, matrix in change.items()})


def _draw_random_matrices(rng: Generator) -> dict[str, FloatArray]:
    return {
        name: initialize_weights(NETWORK_SHAPES[name], _INITIALIZATION_GAINS.get(name, 1), rng)
        for name in _MATRIX_NAMES
    }


def _fit_normalization(
    network: NetworkWeights, samples: Sequence[TrainingSample]
) -> NetworkWeights:
    """Return `network` with the mean and the spread of each input in `samples`."""
    features = np.concatenate([sample.inputs.features[::7] for sample in samples], dtype=np.float64)
    return network._replace(
        centre=features.mean(axis=0).astype(np.float32),
        spread=np.maximum(features.std(axis=0), _MIN_SPREAD).astype(np.float32),
    )
