"""Fixed-radius neighbour search with a cell list that other Numba kernels can query.

Cell indices are linearized modulo the table size, so memory is proportional to the number of
points, whatever their extent. Distant cells may share an index; the distance test rejects their
points.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.errors import ValdbError
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.arrays import FloatArray, IntArray

CELLS_PER_POINT = 4
# Atoms per Å³; protein has 0.06. No real structure exceeds this; pair counts grow as its square.
MAX_ATOM_DENSITY = 0.6
_MIN_CELLS = 4096
_MAX_CELLS_PER_AXIS = 1 << 20
_MIN_DENSITY_CELL_SIZE = 5.0  # Å; the density in a smaller cell fluctuates too much
_INITIAL_NEIGHBORS_PER_QUERY = 8


class CoincidentAtomsError(ValdbError):
    """Raised when the local atom density exceeds `MAX_ATOM_DENSITY`."""


class CellList(NamedTuple):
    """Points sorted by cell. The first two cells are repeated at the end, so no run wraps.

    `simd.LANES` points of padding follow them.
    """

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    z: NDArray[np.float64]
    point_index: NDArray[np.int32]  # the caller's index of each sorted point
    cell_start: NDArray[np.int32]  # (cells + 3,) the offset of each cell's first point
    stride_x: int
    stride_y: int
    cell_size: float  # Å: the cell edge, and the maximum query radius
    buffer_size: int  # the required length of the two buffers of `find_neighbors`


class NeighborLists(NamedTuple):
    """The neighbors of each query position, in CSR format."""

    row_start: NDArray[np.int64]  # (queries + 1,)
    neighbor: NDArray[np.int32]
    squared_distance: NDArray[np.float64]


def build_cell_list(xyz: NDArray[np.floating], cell_size: float) -> CellList:
    """Index the finite points `xyz`, (n, 3) in Å, for queries up to `cell_size` Å."""
    points = np.ascontiguousarray(np.transpose(xyz), np.float64)
    cell, counts, stride_x, stride_y = _assign_cells(points, cell_size)
    cell_start = np.cumsum(np.concatenate([[0], counts, counts[:2]]), dtype=np.int32)
    point_index = np.empty(len(xyz), np.int32)
    _sort_by_cell(cell, cell_start.copy(), point_index)
    point_index = np.resize(point_index, cell_start[-1] + simd.LANES)
    x, y, z = points.take(point_index, axis=1) if len(xyz) else np.zeros((3, simd.LANES))
    return CellList(
        x,
        y,
        z,
        point_index,
        cell_start,
        stride_x,
        stride_y,
        float(cell_size),
        27 * int(counts.max()) + simd.LANES,
    )


def check_atom_density(xyz: FloatArray) -> None:
    """Raise `CoincidentAtomsError` if `xyz` exceeds `MAX_ATOM_DENSITY` anywhere."""
    _assign_cells(np.ascontiguousarray(xyz.T), _MIN_DENSITY_CELL_SIZE)


def _assign_cells(points: FloatArray, cell_size: float) -> tuple[IntArray, IntArray, int, int]:
    """Return the cell of each of `points`, (3, n), each cell's point count, and the two strides."""
    index = np.floor(points / cell_size).astype(np.int64)
    extent = index.max(axis=1) - index.min(axis=1) if points.size else np.zeros(3, np.int64)
    shape = [min(int(length) + 3, _MAX_CELLS_PER_AXIS) for length in extent]
    while shape[0] * shape[1] * shape[2] > CELLS_PER_POINT * points.shape[1] + _MIN_CELLS:
        longest_axis = shape.index(max(shape))
        shape[longest_axis] = shape[longest_axis] * 3 // 4
    cell_count = shape[0] * shape[1] * shape[2]
    stride_x, stride_y = shape[1] * shape[2], shape[2]
    cell = index[0] * stride_x + index[1] * stride_y + index[2]
    cell -= cell // cell_count * cell_count  # NumPy vectorizes this, but not the remainder

    counts = np.bincount(cell, minlength=cell_count)
    max_point_count = int(counts.max())
    if max_point_count > MAX_ATOM_DENSITY * max(cell_size, _MIN_DENSITY_CELL_SIZE) ** 3:
        x, y, z = points[:, np.argmax(cell == counts.argmax())]
        raise CoincidentAtomsError(
            f"{max_point_count} atoms are superimposed near ({x:.0f}, {y:.0f}, {z:.0f}). "
            "Remove the atoms that have no real position."
        )
    return cell, counts, stride_x, stride_y


@njit(cache=True)
def _sort_by_cell(cell: IntArray, cursor: IntArray, point_index: IntArray) -> None:
    """Counting-sort the points by `cell` into `point_index`. Overwrites the offsets in `cursor`."""
    for i in range(len(cell)):
        point_index[cursor[cell[i]]] = i
        cursor[cell[i]] += 1


@njit(cache=True, fastmath=False, error_model="numpy")  # else inherited from the first caller
def find_neighbors(
    cells: CellList,
    x: float,
    y: float,
    z: float,
    radius: float,
    neighbors: NDArray[np.int32],
    squared_distances: NDArray[np.float64],
) -> int:
    """Return the number of points closer than `radius` (at most `cells.cell_size`) to (x, y, z).

    Write their indices to `neighbors` and their squared distances to `squared_distances`; both need
    a length of `cells.buffer_size`. A point at (x, y, z) is included. Queries are fastest when
    consecutive positions are close, as along a chain or in the order of `cells.point_index`.
    """
    cell_count = len(cells.cell_start) - 3
    home_cell = (
        int(np.floor(x / cells.cell_size)) * cells.stride_x
        + int(np.floor(y / cells.cell_size)) * cells.stride_y
        + int(np.floor(z / cells.cell_size))
    ) % cell_count
    squared_radius = radius * radius
    count = 0
    for column in range(9):
        first = (
            home_cell + (column // 3 - 1) * cells.stride_x + (column % 3 - 1) * cells.stride_y - 1
        )
        first += cell_count * ((first < 0) - (first >= cell_count))
        start, stop = cells.cell_start[np.uint64(first)], cells.cell_start[np.uint64(first + 3)]
        for j in range(start, stop, simd.LANES):
            dx, dy = simd.load(cells.x, j) - x, simd.load(cells.y, j) - y
            dz = simd.load(cells.z, j) - z
            squared = dx * dx + dy * dy + dz * dz
            is_near = (squared < squared_radius) & (simd.load(simd.LANE_INDEX, 0) < stop - j)
            simd.store_selected(neighbors, count, simd.load(cells.point_index, j), is_near)
            simd.store_selected(squared_distances, count, squared, is_near)
            count += np.sum(is_near)
    return count


def find_neighbor_lists(xyz: NDArray[np.floating], cells: CellList, radius: float) -> NeighborLists:
    """Return the points of `cells` that are closer than `radius` Å to each position of `xyz`."""
    queries = np.require(xyz, np.float64, ["C_CONTIGUOUS", "WRITEABLE"])
    lists = NeighborLists(np.zeros(len(xyz) + 1, np.int64), np.empty(0, np.int32), np.empty(0))
    row, capacity = 0, _INITIAL_NEIGHBORS_PER_QUERY * len(xyz)
    while row < len(xyz):
        count, previous = lists.row_start[row], lists
        size = capacity + cells.buffer_size
        lists = NeighborLists(previous.row_start, np.empty(size, np.int32), np.empty(size))
        lists.neighbor[:count] = previous.neighbor[:count]
        lists.squared_distance[:count] = previous.squared_distance[:count]
        row = _fill_neighbor_lists(queries, cells, float(radius), row, lists)
        capacity = int(1.25 * lists.row_start[row] * len(xyz) / row)  # from the mean so far
    count = lists.row_start[-1]
    return NeighborLists(lists.row_start, lists.neighbor[:count], lists.squared_distance[:count])


@njit(cache=True)
def _fill_neighbor_lists(
    xyz: FloatArray, cells: CellList, radius: float, row: int, lists: NeighborLists
) -> int:
    """Fill `lists` from `row` on while they have capacity, and return the first unfilled row."""
    start, neighbor, squared = lists
    while row < len(xyz) and start[row] + cells.buffer_size <= len(neighbor):
        x, y, z, offset = xyz[row, 0], xyz[row, 1], xyz[row, 2], start[row]
        start[row + 1] = offset + find_neighbors(
            cells, x, y, z, radius, neighbor[offset:], squared[offset:]
        )
        row += 1
    return row


def find_close_pairs(xyz: FloatArray, cells: CellList, radius: float) -> tuple[IntArray, IntArray]:
    """Return the index pairs (into `xyz`, into `cells`) within `radius`, sorted by the first."""
    start, neighbor, _ = find_neighbor_lists(xyz, cells, radius)
    return np.repeat(np.arange(len(xyz)), np.diff(start)), neighbor.astype(np.int64)


def count_neighbors(xyz: NDArray[np.floating], radius: float) -> NDArray[np.int64]:
    """Return, for each point of `xyz`, the number of other points closer than `radius` Å."""
    return np.diff(find_neighbor_lists(xyz, build_cell_list(xyz, radius), radius).row_start) - 1


def find_neighbor_pairs(xyz: NDArray[np.floating], radius: float) -> NDArray[np.int32]:
    """Return (pairs, 2) indices of the points of `xyz` closer than `radius` Å, in both orders."""
    cells = build_cell_list(xyz, radius)
    order = cells.point_index[: len(xyz)]
    start, second, _ = find_neighbor_lists(xyz[order], cells, radius)
    first = np.repeat(order, np.diff(start))
    return np.column_stack([first, second]).compress(first != second, axis=0)
