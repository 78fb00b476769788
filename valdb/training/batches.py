"""Batches for the graph network: samples and decoys, padded to one shape for JAX."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from valdb.qmeanbrane.network import NetworkInputs, build_graph_edges, normalize_features
from valdb.qmeanbrane.parameters import NetworkWeights
from valdb.structure.arrays import FloatArray, IntArray
from valdb.training.samples import Decoy, TrainingSample

Array = FloatArray | jax.Array

BATCH_NODES = 2048  # holds the largest sample with its decoys
INPUT_NOISE_SIGMA = 0.2  # standard deviations
DECOYS_PER_ENTRY = 2
MODELS_PER_ENTRY = 3  # one of them comes with a decoy
# A high-quality entry has no reference. Its target is this lDDT, reduced where B-factors are high.
HIGH_QUALITY_ENTRY_LDDT, MOBILITY_PENALTY = 0.92, 0.18
_MAX_PENDING_GROUPS = 6  # a group that does not fit into a batch waits for the next
_SEQUENCE_BLOCK_NODES = 16  # at least the radius of the sequence smoother


class WeightedSamples(NamedTuple):
    samples: Sequence[TrainingSample]
    probabilities: FloatArray


class BatchEdges(NamedTuple):
    """The `Propagator` of a batch, for JAX arrays. Arrays are indexed by node."""

    features: FloatArray
    neighbor: IntArray
    weight: FloatArray
    # The smoother's banded matrix: a node's weights in its block of nodes and both adjacent ones.
    sequence_weight: FloatArray
    chain_start: IntArray  # the first node of the chain

    def sum_messages(
        self, receiving: FloatArray, sending: FloatArray, edge_weights: FloatArray
    ) -> FloatArray:
        sums = self.features @ edge_weights + receiving[:, None] + sending[self.neighbor]
        messages: FloatArray = (self.weight[..., None] * jax.nn.relu(sums)).sum(axis=1)
        return messages

    def compute_means(self, state: FloatArray) -> tuple[FloatArray, FloatArray]:
        blocks = state.reshape(-1, _SEQUENCE_BLOCK_NODES, state.shape[1])
        window = jnp.hstack([jnp.roll(blocks, 1, axis=0), blocks, jnp.roll(blocks, -1, axis=0)])
        band = self.sequence_weight.reshape(len(blocks), _SEQUENCE_BLOCK_NODES, -1)
        chain_mean = compute_group_means(state, jnp.ones((len(state), 1)), self.chain_start)
        return (band @ window).reshape(state.shape), chain_mean


class Batch(NamedTuple):
    """Graphs laid end to end. Arrays are indexed by node, and an absent target is NaN."""

    features: FloatArray  # normalized, with noise
    geometry_penalties: FloatArray
    docking_penalty: FloatArray  # (nodes, 1)
    edges: BatchEdges
    graph_start: IntArray  # the first node of the graph
    source: IntArray  # a decoy's node in its original; otherwise the node itself
    model_lddt: FloatArray
    entry_lddt: FloatArray
    initial_lddt: FloatArray
    decoy_lddt: FloatArray  # against the original
    truncated_fraction: FloatArray


class _Group(NamedTuple):
    sample: TrainingSample
    decoys: list[Decoy]

    @property
    def node_count(self) -> int:
        return len(self.sample.inputs.features) + sum(len(decoy.lddt) for decoy in self.decoys)


def compute_group_means(values: Array, weight: Array, group: IntArray) -> Any:
    """Return for each node the weighted mean of `values` over the nodes of its `group`."""
    sums, totals = (
        jax.ops.segment_sum(array, group, len(group)) for array in (values * weight, weight)
    )
    return (sums / jnp.maximum(totals, 1))[group]


def iter_batches(
    models: WeightedSamples, entries: WeightedSamples, network: NetworkWeights, rng: Generator
) -> Iterator[Batch]:
    """Yield random batches without end, normalized for `network`."""
    groups, pending = _iter_groups(models, entries, rng), list[_Group]()
    while True:
        pending += [next(groups) for _ in range(_MAX_PENDING_GROUPS - len(pending))]
        included, waiting, free_count = [], [], BATCH_NODES
        for group in pending:
            if group.node_count <= free_count:
                included.append(group)
                free_count -= group.node_count
            else:
                waiting.append(group)
        pending = waiting
        yield build_batch(included, network, INPUT_NOISE_SIGMA, rng)


def build_batch(
    groups: Sequence[tuple[TrainingSample, list[Decoy]]],
    network: NetworkWeights,
    noise_sigma: float,
    rng: Generator,
) -> Batch:
    """Return `BATCH_NODES` nodes: each sample of `groups` and its decoys, then padding."""
    parts: list[Batch] = []
    start = 0
    for sample, decoys in groups:
        noise = noise_sigma * rng.standard_normal(sample.inputs.features.shape, np.float32)
        original = _build_part(sample.inputs, network, noise, start)
        parts.append(_set_targets(original, **_list_sample_targets(sample)))
        start += len(noise)
        for decoy in decoys:
            # A decoy has the noise of its original, so that only the perturbation differs.
            part = _build_part(decoy.inputs, network, noise[decoy.source_rows], start)
            part = _set_targets(
                part._replace(source=original.source[decoy.source_rows]),
                initial_lddt=decoy.initial_lddt,
                decoy_lddt=decoy.lddt,
                truncated_fraction=decoy.truncated_fraction,
            )
            parts.append(part)
            start += len(decoy.source_rows)
    padding = jax.tree.map(lambda array: _build_padding(array, BATCH_NODES - start), parts[0])
    batch: Batch = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts, padding)
    return batch


def _iter_groups(
    models: WeightedSamples, entries: WeightedSamples, rng: Generator
) -> Iterator[_Group]:
    draws = [(entries, DECOYS_PER_ENTRY), (models, 1), *[(models, 0)] * (MODELS_PER_ENTRY - 1)]
    for pool, decoy_count in cycle(draws):
        sample = pool.samples[rng.choice(len(pool.samples), p=pool.probabilities)]
        chosen = rng.permutation(len(sample.decoys))[:decoy_count]
        yield _Group(sample, [sample.decoys[index] for index in chosen])


def _list_sample_targets(sample: TrainingSample) -> dict[str, FloatArray | None]:
    entry_lddt = None
    if sample.mobility is not None:
        entry_lddt = np.clip(HIGH_QUALITY_ENTRY_LDDT - MOBILITY_PENALTY * sample.mobility, 0.7, 1)
    return {
        "model_lddt": sample.lddt,
        "entry_lddt": entry_lddt,
        "initial_lddt": sample.initial_lddt,
    }


def _set_targets(part: Batch, **targets: FloatArray | None) -> Batch:
    given: dict[str, Any] = {
        name: values.astype(np.float32) for name, values in targets.items() if values is not None
    }
    return part._replace(**given)


def _build_part(
    inputs: NetworkInputs, network: NetworkWeights, noise: FloatArray, start: int
) -> Batch:
    """Return the nodes of `inputs`, numbered from `start`, with no targets."""
    edges, nodes = build_graph_edges(inputs.graph), start + np.arange(len(noise), dtype=np.int32)
    smoother, chains = edges.sequence_smoother, edges.chain_smoother
    row = np.repeat(np.arange(len(nodes)), np.diff(smoother.row_start))
    window_start = (nodes[row] // _SEQUENCE_BLOCK_NODES - 1) * _SEQUENCE_BLOCK_NODES
    band = np.zeros((len(nodes), 3 * _SEQUENCE_BLOCK_NODES), np.float32)
    band[row, nodes[smoother.neighbor] - window_start] = smoother.weight
    absent = np.full(len(nodes), np.nan, np.float32)
    return Batch(
        normalize_features(inputs.features.astype(np.float32), network) + noise,
        inputs.geometry_penalties.astype(np.float32),
        inputs.docking_penalty[:, None],
        BatchEdges(
            edges.features,
            nodes[edges.neighbor],
            edges.weight,
            band / smoother.weight_sum,
            np.repeat(nodes[chains.start], chains.length),
        ),
        np.full_like(nodes, start),
        nodes,
        *[absent] * 5,
    )


def _build_padding(template: NDArray[Any], count: int) -> NDArray[Any]:
    """Return `count` rows like `template`: the last node as an index, NaN as a target, else 0."""
    is_index, is_target = template.dtype.kind == "i", template.ndim == 1
    value = BATCH_NODES - 1 if is_index else np.nan if is_target else 0
    return np.full((count, *template.shape[1:]), value, template.dtype)
