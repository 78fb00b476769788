"""The gradient descent loop that every fit shares. It needs the `train` extra: JAX and optax."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
import optax

from valdb.structure.arrays import FloatArray

Weights = TypeVar("Weights")

PEAK_LEARNING_RATE = 3e-3
_WARMUP_FRACTION = 0.05  # of the steps; the learning rate then decays linearly to zero

# Optimizers have a learning rate of 1, and `minimize_loss` scales their updates. A schedule inside
# the optimizer would make JAX compile again for each number of steps.
ADAMW = optax.adamw(1.0, b2=0.99, weight_decay=0.1)
# Muon (Jordan et al. 2024) updates all directions of a matrix at one rate, so it needs fewer steps.
# Every array of the weights must be a matrix, or a stack of matrices.
MUON = optax.chain(
    optax.contrib.scale_by_muon(
        beta=0.9,
        weight_dimension_numbers=partial(
            jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers(-2, -1)
        ),
    ),
    optax.stateless_with_tree_map(lambda update, _: 0.2 * max(update.shape) ** 0.5 * update),
    optax.add_decayed_weights(0.4),
    optax.scale(-1),
)


def minimize_loss(
    compute_loss: Callable[[Weights, Any], Any],
    weights: Weights,
    batches: Iterable[Any],
    step_count: int,
    peak_learning_rate: float = PEAK_LEARNING_RATE,
    optimizer: optax.GradientTransformation = ADAMW,
) -> Weights:
    """Return `weights` after one step on each of the first `step_count` of `batches`.

    `weights` and each batch are arrays or nested tuples of arrays; the result has float32 NumPy
    arrays. JAX compiles once for each `compute_loss` object and batch shape, so pass a
    module-level function and batches of one shape.
    """
    weights = jax.tree.map(partial(np.asarray, dtype=np.float32), weights)
    state = _initialize_state(optimizer, weights)
    progress = np.linspace(0, 1, step_count + 2, dtype=np.float32)[1:-1]
    rates = peak_learning_rate * np.minimum(progress / _WARMUP_FRACTION, 1 - progress)
    for rate, batch in zip(rates, batches, strict=False):
        weights, state = _apply_gradient_step(compute_loss, optimizer, weights, state, batch, rate)
    trained: Weights = jax.tree.map(np.array, weights)
    return trained


def initialize_weights(shape: tuple[int, ...], gain: float, rng: np.random.Generator) -> FloatArray:
    """Return normal weights of `shape`, (..., inputs, outputs), with σ = `gain` / √inputs."""
    return rng.normal(0, gain / np.sqrt(shape[-2]), shape)


def merge_standardization(matrix: FloatArray, mean: FloatArray, spread: FloatArray) -> FloatArray:
    """Convert the layer `matrix`, bias last, from inputs (x − `mean`) / `spread` to inputs x."""
    weights = matrix[:-1] / spread[:, None]
    return np.vstack([weights, matrix[-1] - mean @ weights])


@partial(jax.jit, static_argnums=0)
def _initialize_state(optimizer: optax.GradientTransformation, weights: Any) -> Any:
    return optimizer.init(weights)


@partial(jax.jit, static_argnums=(0, 1))
def _apply_gradient_step(
    compute_loss: Callable[[Any, Any], Any],
    optimizer: optax.GradientTransformation,
    weights: Any,
    state: Any,
    batch: Any,
    rate: float,
) -> tuple[Any, Any]:
    updates, state = optimizer.update(jax.grad(compute_loss)(weights, batch), state, weights)
    return optax.apply_updates(weights, optax.tree.scale(rate, updates)), state
