"""The nearest-neighbor graph of residues, with relative geometry as edge features."""

from typing import NamedTuple

import numpy as np

from valdb.qmeanbrane.dimensions import EDGE_INPUT_COUNT, NEIGHBOR_COUNT
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.smoothing import GaussianSmoother
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import CB, N, O
from valdb.structure.arrays import FloatArray, IntArray

_SITE_OFFSET = 2.0  # Å from CA toward Cβ; neighbors are ranked by distance between these points
_MAX_NEIGHBOR_DISTANCE = 13.0  # Å
_SWITCHING_DISTANCE = 1.5  # Å over which weights fade, so that scores are continuous in rank swaps
_CA, _SITE, _CENTER, _TIP, _N, _O = range(6)
# (point of residue i, point of residue j, cutoff in Å at which the feature reaches 0).
_DISTANCE_FEATURES = np.array(
    [
        *[(_SITE, _SITE, cutoff) for cutoff in (5, 6, 7, 9, 13)],
        *[(_CA, _CA, 6), (_CA, _CA, 9), (_N, _O, 5), (_O, _N, 5)],
        *[(_CENTER, _CENTER, 6), (_CENTER, _CENTER, 9), (_TIP, _TIP, 6)],
        *[(_TIP, _O, 6), (_O, _TIP, 6)],
    ]
)
# The distance features are the last lanes of one vector, whose other lanes are overwritten.
_DISTANCE_LANES = np.pad(_DISTANCE_FEATURES, [(simd.LANES - len(_DISTANCE_FEATURES), 0), (0, 0)]).T
_DISTANCE_CUTOFFS = _DISTANCE_LANES[2].astype(np.float32)


class ResidueGraph(NamedTuple):
    """The geometric input of the network. Each residue that is not a symmetry copy is a node."""

    points: FloatArray  # (residues, 6, 3)
    frames: FloatArray  # (residues, 3, 3)
    sequence_position: IntArray  # (residues,) in the sequence
    chain: IntArray  # (residues,)
    residue_node: IntArray  # (residues,) node index; a symmetry copy has that of its source
    node_residue: IntArray  # (nodes,) residue index
    neighbor: IntArray  # (nodes, NEIGHBOR_COUNT) residue indices
    weight: FloatArray  # (nodes, NEIGHBOR_COUNT); 0 for padding


def build_residue_graph(observations: Observations) -> ResidueGraph:
    """Return the residue graph of `observations`, with coordinates centered on the median CA."""
    structure, ca = observations.structure, observations.centers
    is_side_chain = structure.atom_slot >= CB
    first = np.searchsorted(structure.atom_residue, np.arange(len(structure)))
    atom_count = np.add.reduceat(is_side_chain.astype(int), first)[:, None]
    center = (np.add.reduceat(structure.xyz * is_side_chain[:, None], first) + ca) / (
        atom_count + 1
    )
    # Average the last two atoms, whose names may be swapped.
    last = np.append(first[1:], len(is_side_chain)) - 1
    tip = np.where(atom_count > 2, (structure.xyz[last] + structure.xyz[last - 1]) / 2, center)
    site = ca + _SITE_OFFSET * observations.frames[:, 0]
    points = np.stack([ca, site, center, tip, *map(structure.get_coordinates, (N, O))], axis=1)
    points = np.where(np.isnan(points), ca[:, None], points) - np.median(ca, axis=0)
    points = points.astype(np.float32)
    rows, node = np.unique(observations.source_residue, return_inverse=True)
    return ResidueGraph(
        points,
        observations.frames.astype(np.float32),
        observations.sequence_position,
        structure.chain.astype(np.int32),
        node.astype(np.int32),
        rows,
        *_find_nearest_neighbors(points, rows, observations.spatial_smoother),
    )


def compute_edge_features(graph: ResidueGraph) -> FloatArray:
    """Return the (nodes, NEIGHBOR_COUNT, EDGE_INPUT_COUNT) edge features of `graph`."""
    features = np.empty((len(graph.node_residue), NEIGHBOR_COUNT, EDGE_INPUT_COUNT), np.float32)
    ends = graph.points.mT.take(_DISTANCE_LANES[:2], axis=2)
    _encode_edges(graph, ends, features)
    return features


def _find_nearest_neighbors(
    points: FloatArray, rows: IntArray, candidates: GaussianSmoother
) -> tuple[IntArray, FloatArray]:
    """Return the nearest neighbors of `rows` among their `candidates`, and their weights."""
    nearest = np.repeat(rows.astype(np.int32)[:, None], NEIGHBOR_COUNT + 1, axis=1)
    distance = np.full(nearest.shape, _MAX_NEIGHBOR_DISTANCE, np.float32)
    start = candidates.row_start
    buffer = np.empty(np.diff(start).max() + simd.LANES, np.float32)
    _rank_neighbors(points, rows, start, candidates.neighbor, buffer, nearest, distance)
    weight = np.minimum((distance[:, -1:] - distance[:, :-1]) / _SWITCHING_DISTANCE, 1)
    return nearest[:, :-1].copy(), weight


@njit(cache=True, inline="always")
def _compute_distance(points: FloatArray, i: np.uint32, j: np.uint32, point: int) -> np.float32:
    x, y = points[i, point, 0] - points[j, point, 0], points[i, point, 1] - points[j, point, 1]
    z = points[i, point, 2] - points[j, point, 2]
    distance: np.float32 = np.sqrt(x * x + y * y + z * z)
    return distance


@njit(cache=True, error_model="numpy")
def _rank_neighbors(
    points: FloatArray,
    rows: IntArray,
    start: IntArray,
    candidate: IntArray,
    buffer: FloatArray,
    nearest: IntArray,
    nearest_distance: FloatArray,
) -> None:
    """Write the nearest CSR candidates of `rows` within `_MAX_NEIGHBOR_DISTANCE`, in order.

    Counting the nearer candidates vectorizes, which makes it faster than sorting.
    """
    for node in range(len(rows)):
        i = rows[node]
        first, count = start[i], start[i + 1] - start[i]
        for k in range(count):
            j = candidate[first + k]
            buffer[k] = _compute_distance(points, i, j, _SITE) if j != i else np.inf
        simd.store(buffer, count, simd.convert(np.inf, np.float32))
        for k in range(count):
            distance, rank = buffer[k], 0
            for other in range(0, count, simd.LANES):
                rank += np.sum(simd.load(buffer, other) < distance)
            if (rank <= NEIGHBOR_COUNT) & (distance < _MAX_NEIGHBOR_DISTANCE):
                while rank <= NEIGHBOR_COUNT and nearest[node, rank] != i:  # a tie
                    rank += 1
                if rank <= NEIGHBOR_COUNT:
                    nearest[node, rank] = candidate[first + k]
                    nearest_distance[node, rank] = distance


@njit(cache=True, error_model="numpy", fastmath=True)
def _encode_edges(graph: ResidueGraph, ends: FloatArray, features: FloatArray) -> None:
    """Fill `features`. `ends`, (residues, 3, 2, LANES), has the two points of each distance."""
    points, frames, zero = graph.points, graph.frames, np.float32(0)
    for node in range(len(graph.node_residue)):
        i = np.uint32(graph.node_residue[node])
        for k in range(NEIGHBOR_COUNT):
            j = np.uint32(graph.neighbor[node, k])
            squared = simd.convert(0, np.float32)
            for c in range(3):
                difference = simd.load(ends, (i, c, 0, 0)) - simd.load(ends, (j, c, 1, 0))
                squared += difference * difference
            margin = np.maximum(simd.load(_DISTANCE_CUTOFFS, 0) - np.sqrt(squared), 0)
            simd.store(
                features, (node, k, EDGE_INPUT_COUNT - simd.LANES), np.minimum(margin, 6) / 2
            )
            distance: np.float32 = max(_compute_distance(points, i, j, _CA), np.float32(1))
            scale = np.float32(1.5) / distance
            for axis in range(3):  # the CA–CA direction in both frames, and two axes of j
                in_frame_i = in_frame_j = x_axis = y_axis = zero
                for c in range(3):
                    step = (points[j, _CA, c] - points[i, _CA, c]) * scale
                    in_frame_i += step * frames[i, axis, c]
                    in_frame_j += step * frames[j, axis, c]
                    x_axis += frames[j, 0, c] * frames[i, axis, c]
                    y_axis += frames[j, 1, c] * frames[i, axis, c]
                features[node, k, axis], features[node, k, 3 + axis] = in_frame_i, in_frame_j
                features[node, k, 6 + axis], features[node, k, 9 + axis] = x_axis, y_axis
            offset = graph.sequence_position[j] - graph.sequence_position[i]
            features[node, k, 12], features[node, k, 13] = offset == 1, offset == -1
            features[node, k, 14], features[node, k, 15] = abs(offset) == 2, 3 <= offset <= 4
            features[node, k, 16], features[node, k, 17] = -4 <= offset <= -3, abs(offset) > 12
