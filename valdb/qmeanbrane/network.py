"""The graph network that predicts lDDT in the default model.

Each residue's inputs pass through two dense layers. Each block then sums messages from the
neighbors and applies a residual update from the state, that sum, and the state's sequence and chain
means. The last layer outputs the log odds of lDDT and a weight for each geometry penalty.

A weight matrix is (inputs + 1, outputs), with the biases in the last row; `edge` has no biases.
The layers and the forward pass take NumPy arrays in scoring, and JAX arrays in training.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from valdb.qmeanbrane import smoothing
from valdb.qmeanbrane.dimensions import EDGE_INPUT_COUNT, NEIGHBOR_COUNT
from valdb.qmeanbrane.geometry_penalties import FIXED_PENALTY_WEIGHTS
from valdb.qmeanbrane.graph import ResidueGraph, compute_edge_features
from valdb.qmeanbrane.parameters import NetworkWeights
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray, IntArray

MESSAGE_WEIGHT = 1 / 8
MIN_PENALTY_WEIGHT, PENALTY_WEIGHT_UNIT = 0.01, 0.1  # log odds per unit of penalty
_MAX_INPUT_SIGMAS = 6.0  # clips outliers to the range of the training data
# A chunk's messages fit in the CPU cache, and OpenBLAS multiplies it without repacking it.
_NODES_PER_CHUNK = 24


class NetworkInputs(NamedTuple):
    """The network's inputs. Arrays are indexed by graph node."""

    features: FloatArray
    geometry_penalties: FloatArray
    docking_penalty: FloatArray  # log odds
    graph: ResidueGraph


class Propagator(Protocol):
    """The operations that propagate values between nodes."""

    def sum_messages(
        self, receiving: FloatArray, sending: FloatArray, edge_weights: FloatArray
    ) -> FloatArray:
        """Return each node's weighted sum of ReLU(`receiving` + `sending` + the edge's term)."""

    def compute_means(self, state: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the means of `state` along the sequence and over the chain."""


class GraphEdges(NamedTuple):
    """The `Propagator` of one structure, for NumPy arrays."""

    features: FloatArray
    neighbor: IntArray
    weight: FloatArray
    sequence_smoother: smoothing.GaussianSmoother
    chain_smoother: smoothing.ChainSmoother

    def sum_messages(
        self, receiving: FloatArray, sending: FloatArray, edge_weights: FloatArray
    ) -> FloatArray:
        for start in range(0, len(receiving), _NODES_PER_CHUNK):
            chunk = slice(start, start + _NODES_PER_CHUNK)
            messages = self.features[chunk].reshape(-1, EDGE_INPUT_COUNT) @ edge_weights
            messages = messages.reshape(-1, NEIGHBOR_COUNT, edge_weights.shape[1])
            _aggregate_messages(
                messages, receiving[chunk], sending, self.neighbor[chunk], self.weight[chunk]
            )
        return receiving

    def compute_means(self, state: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.sequence_smoother.smooth(state), self.chain_smoother.smooth(state)


def apply_linear_layer(inputs: FloatArray, weights: FloatArray) -> FloatArray:
    sums = inputs @ weights[:-1]
    sums += weights[-1]
    return sums


def apply_relu_layer(inputs: FloatArray, weights: FloatArray) -> FloatArray:
    return apply_relu(apply_linear_layer(inputs, weights))


def apply_relu(sums: FloatArray) -> FloatArray:
    return sums.clip(0, np.inf)  # in NumPy, over twice as fast as `maximum`


def run_dense_layers(weights: Sequence[FloatArray], inputs: FloatArray) -> FloatArray:
    """Apply the layers `weights` to `inputs`, with a ReLU after all but the last."""
    for matrix in weights[:-1]:
        inputs = apply_relu_layer(inputs, matrix)
    return apply_linear_layer(inputs, weights[-1])


def predict_with_network(network: NetworkWeights, inputs: NetworkInputs) -> FloatArray:
    """Return the lDDT that `network` predicts for each residue from `inputs`."""
    log_odds = compute_log_odds(network, inputs) - inputs.geometry_penalties @ FIXED_PENALTY_WEIGHTS
    return compute_logistic(log_odds)[inputs.graph.residue_node]


def compute_log_odds(network: NetworkWeights, inputs: NetworkInputs) -> FloatArray:
    """Return the log odds of each node's lDDT, before `FIXED_PENALTY_WEIGHTS` apply."""
    features = normalize_features(inputs.features, network)
    edges = build_graph_edges(inputs.graph)
    return (
        run_forward_pass(network, features, inputs.geometry_penalties, edges)
        - inputs.docking_penalty
    )


def compute_logistic(log_odds: FloatArray) -> FloatArray:
    probability: FloatArray = (1 + np.tanh(log_odds / 2)) / 2
    return probability


def normalize_features(features: FloatArray, network: NetworkWeights) -> FloatArray:
    """Return `features` as z-scores, clipped to ±`_MAX_INPUT_SIGMAS`."""
    return np.clip(
        (features - network.centre) / network.spread, -_MAX_INPUT_SIGMAS, _MAX_INPUT_SIGMAS
    )


def build_graph_edges(graph: ResidueGraph) -> GraphEdges:
    return GraphEdges(
        compute_edge_features(graph),
        graph.residue_node[graph.neighbor],
        graph.weight * np.float32(MESSAGE_WEIGHT),
        smoothing.build_sequence_smoother(graph.sequence_position[graph.node_residue]),
        smoothing.build_chain_smoother(graph.chain[graph.node_residue]),
    )


def run_forward_pass(
    network: NetworkWeights, features: FloatArray, penalties: FloatArray, propagator: Propagator
) -> FloatArray:
    """Return the log odds of each node's lDDT, from its normalized `features`."""
    xp = features.__array_namespace__()
    state = apply_relu_layer(apply_relu_layer(features, network.first), network.second)
    for receiver, sender, edge, hidden, update in zip(
        network.own, network.other, network.edge, network.hidden, network.update, strict=True
    ):
        messages = propagator.sum_messages(
            apply_linear_layer(state, receiver), apply_linear_layer(state, sender), edge
        )
        context = xp.hstack([state, messages, *propagator.compute_means(state)])
        state = state + run_dense_layers((hidden, update), context)
    outputs = apply_linear_layer(state, network.last)
    penalty_weights = MIN_PENALTY_WEIGHT + PENALTY_WEIGHT_UNIT * xp.logaddexp(outputs[:, 1:], 0)
    log_odds: FloatArray = outputs[:, 0] - (penalty_weights * penalties).sum(axis=1)
    return log_odds


@njit(cache=True, fastmath=True)
def _aggregate_messages(
    messages: FloatArray,
    receiving: FloatArray,
    sending: FloatArray,
    neighbor: IntArray,
    weight: FloatArray,
) -> None:
    """Add both node terms to `messages`, apply ReLU, and write weighted sums to `receiving`."""
    for i in range(len(messages)):
        for c in range(0, messages.shape[2], simd.LANES):
            own, total = simd.load(receiving, (i, c)), simd.convert(0, np.float32)
            for k in range(NEIGHBOR_COUNT):
                other = simd.load(sending, (neighbor[i, k], c))
                total += weight[i, k] * np.maximum(simd.load(messages, (i, k, c)) + own + other, 0)
            simd.store(receiving, (i, c), total)
