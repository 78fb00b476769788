"""The Q-score of Pintilie et al. (2020), as MapQ and EMDB compute it."""

import numpy as np
from numpy.typing import NDArray

from valdb.density.interpolation import FINITE_SAFE_MATH, interpolate_point
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityGrid
from valdb.structure.neighbors import CellList, build_cell_list, find_neighbors

REFERENCE_SIGMA = 0.4  # Å: the width of the reference Gaussian
_SHELL_RADII = np.arange(1, 21) / 10  # Å
_MIN_SHELL_POINTS = 8  # also the weight of the atom's centre
_ATTEMPT_COUNT = 50
_REJECTION_RATIO = 0.9  # a point is rejected within this fraction of the shell radius of any atom
_NEIGHBOR_RADIUS = (1 + _REJECTION_RATIO) * _SHELL_RADII[-1]
# A direction that a more distant neighbor blocks in one shell is blocked in all larger shells.
_MIN_MONOTONIC_SQUARED_DISTANCE = (1 - _REJECTION_RATIO**2) * _SHELL_RADII[-1] ** 2
_EXPECTED_Q_POLYNOMIAL = (-0.0016, 0.0434, -0.3956, 1.3606)  # in the resolution, from MapQ
_BLOCK_SIZE = 32  # spirals are padded to a multiple of this length, so that loops vectorize fully


def _generate_spiral(point_count: int) -> FloatArray:
    """Return (3, point_count) unit vectors on the spiral of Saff and Kuijlaars."""
    height = np.linspace(-1, 1, point_count)
    radius = np.sqrt(1 - height**2)
    azimuth = np.pad(np.cumsum(3.6 / (np.sqrt(point_count) * radius[1:-1])), 1)
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])


def _build_spirals() -> FloatArray:
    """Return (attempts, 3, points) directions, padded with NaN."""
    point_counts = _MIN_SHELL_POINTS + 2 * np.arange(_ATTEMPT_COUNT)
    padded_count = -(-point_counts[-1] // _BLOCK_SIZE) * _BLOCK_SIZE
    spirals = np.full((_ATTEMPT_COUNT, 3, padded_count), np.nan, np.float32)
    for spiral, point_count in zip(spirals, point_counts.tolist(), strict=True):
        spiral[:, :point_count] = _generate_spiral(point_count)
    return spirals


_SPIRALS = _build_spirals()


def compute_expected_q_score(resolution: float) -> float:
    """Return the mean Q-score of deposited models at `resolution` in Å."""
    return max(float(np.polyval(_EXPECTED_Q_POLYNOMIAL, resolution)), 0.0)


def compute_q_scores(
    grid: DensityGrid, xyz: FloatArray, sigma: float = REFERENCE_SIGMA
) -> FloatArray:
    """Return the Q-score of each of the heavy atoms `xyz`, (atoms, 3) in Å.

    The score is NaN for an atom outside `grid`, or where `grid` is constant. Shell points outside
    `grid` are omitted.
    """
    xyz = np.ascontiguousarray(xyz, np.float64)
    cells = build_cell_list(xyz, _NEIGHBOR_RADIUS)
    scores = np.full(len(xyz), np.nan, np.float32)
    _fill_q_scores(
        grid,
        xyz,
        cells,
        _SPIRALS,
        np.exp(-0.5 * (_SHELL_RADII / sigma) ** 2),
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
        np.empty((cells.buffer_size, 4), np.float32),
        np.empty(_SPIRALS.shape[2], np.int32),
        scores,
    )
    return scores


@njit(cache=True, error_model="numpy", fastmath=FINITE_SAFE_MATH, _nrt=False)
def _fill_q_scores(
    grid: DensityGrid,
    xyz: FloatArray,
    cells: CellList,
    spirals: FloatArray,
    shell_references: FloatArray,
    neighbors: NDArray[np.int32],
    squared_distances: NDArray[np.float64],
    offsets: FloatArray,
    is_accepted: NDArray[np.int32],
    scores: FloatArray,
) -> None:
    """Fill `scores`. The four arrays before it are scratch buffers."""
    for atom in range(len(xyz)):
        x, y, z = xyz[atom, 0], xyz[atom, 1], xyz[atom, 2]
        center_value = interpolate_point(grid, x, y, z)
        if np.isnan(center_value):
            continue
        neighbor_count, is_monotonic = 0, True
        for k in range(
            find_neighbors(cells, x, y, z, _NEIGHBOR_RADIUS, neighbors, squared_distances)
        ):
            if neighbors[k] != atom:
                for axis in range(3):
                    offsets[neighbor_count, axis] = xyz[neighbors[k], axis] - xyz[atom, axis]
                offsets[neighbor_count, 3] = squared_distances[k]
                is_monotonic &= squared_distances[k] > _MIN_MONOTONIC_SQUARED_DISTANCE
                neighbor_count += 1

        # Sums over the points of the reference r and of the value v, relative to the centre's.
        count = sum_r = sum_rr = float(_MIN_SHELL_POINTS)
        sum_v = sum_vv = sum_rv = 0.0
        attempt = 0
        for shell in range(len(_SHELL_RADII)):
            radius, reference = _SHELL_RADII[shell], shell_references[shell]
            attempt *= is_monotonic  # otherwise an attempt that failed before may succeed now
            while attempt < _ATTEMPT_COUNT and not _select_points(
                spirals, attempt, radius, offsets, neighbor_count, is_accepted
            ):
                attempt += 1
            for point in range(_MIN_SHELL_POINTS + 2 * attempt if attempt < _ATTEMPT_COUNT else 0):
                if not is_accepted[point]:
                    continue
                value = interpolate_point(
                    grid,
                    x + radius * spirals[attempt, 0, point],
                    y + radius * spirals[attempt, 1, point],
                    z + radius * spirals[attempt, 2, point],
                )
                if not np.isnan(value):
                    value -= center_value
                    count += 1
                    sum_r += reference
                    sum_rr += reference * reference
                    sum_v += value
                    sum_vv += value * value
                    sum_rv += reference * value
        scores[atom] = (count * sum_rv - sum_r * sum_v) / np.sqrt(
            (count * sum_rr - sum_r * sum_r) * (count * sum_vv - sum_v * sum_v)
        )


@njit(cache=True, error_model="numpy", fastmath=FINITE_SAFE_MATH, forceinline=True, _nrt=False)
def _select_points(
    spirals: FloatArray,
    attempt: int,
    radius: float,
    offsets: FloatArray,
    neighbor_count: int,
    is_accepted: NDArray[np.int32],
) -> bool:
    """Fill `is_accepted` for the points of one spiral, and return whether enough are accepted.

    A row of `offsets` is a neighbor's offset d and |d|². The neighbor rejects the direction u if
    |radius·u − d| < ratio·radius, which is a lower limit on u·d.
    """
    point_count = _MIN_SHELL_POINTS + 2 * attempt
    padded_count = -(-point_count // _BLOCK_SIZE) * _BLOCK_SIZE
    for point in range(padded_count):
        is_accepted[point] = point < point_count
    for k in range(neighbor_count):
        if offsets[k, 3] < ((1 + _REJECTION_RATIO) * radius) ** 2:
            dx, dy, dz = offsets[k, 0], offsets[k, 1], offsets[k, 2]
            limit = np.float32(((1 - _REJECTION_RATIO**2) * radius + offsets[k, 3] / radius) / 2)
            for point in range(padded_count):
                is_accepted[point] &= (
                    spirals[attempt, 0, point] * dx
                    + spirals[attempt, 1, point] * dy
                    + spirals[attempt, 2, point] * dz
                ) <= limit
    accepted_count = 0
    for point in range(padded_count):
        accepted_count += is_accepted[point]
    return accepted_count >= _MIN_SHELL_POINTS
