"""A model as van der Waals spheres, hydrogens included, and the spheres around one atom."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.runtime.jit import njit
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CellList, find_neighbors

MAX_NEIGHBORS = 50  # heavy atoms within 4 Å, weighted by occupancy; packed protein has up to 25
_MAX_LISTED_NEIGHBORS = 8 * MAX_NEIGHBORS  # of all conformers
NOT_BONDED = 4  # bonds between heavy atoms; their two hydrogens can clash at one fewer


class SphereModel(NamedTuple):
    """Arrays have one item per atom of the `AtomicModel`, except where noted."""

    xyz: FloatArray  # (atoms, 4, 3): each heavy atom, then its hydrogens
    hydrogen_count: IntArray
    sphere_type: IntArray  # (atoms, 2): of the heavy atom and of its hydrogens; see SPHERES
    conformer: IntArray  # (atoms, 2): their altloc codes, or 0
    is_primary: BoolArray
    occupancy: FloatArray
    occupied_atoms: IntArray  # the atom of each point in the cell list
    neighbor_start: IntArray  # see BondGraph
    neighbors: IntArray


class Environment(NamedTuple):
    """Buffers for the spheres around one heavy atom."""

    points: NDArray[np.int32]
    squared_distances: NDArray[np.float64]
    separation: IntArray  # (atoms,) bonds from that atom; NOT_BONDED between calls
    queue: IntArray  # (atoms,)
    xyz: FloatArray  # (spheres, 3)
    sphere: IntArray  # 4 × atom, plus 1, 2 or 3 for its hydrogens
    sphere_type: IntArray
    # (spheres, 2), for that atom and for its hydrogens: -1 if the sphere belongs to another
    # conformer, 0 if it is bonded, 1 if it can clash
    relation: IntArray


def allocate_environment(spheres: SphereModel, cells: CellList) -> Environment:
    size = 4 * _MAX_LISTED_NEIGHBORS
    return Environment(
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
        np.full(len(spheres.xyz), NOT_BONDED, np.int8),
        np.empty(len(spheres.xyz), np.int64),
        np.empty((size, 3)),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty((size, 2), np.int8),
    )


@njit(cache=True, error_model="numpy")
def fill_environment(
    spheres: SphereModel, cells: CellList, environment: Environment, atom: int
) -> int:
    """List the spheres of and around `atom`. Return their count; -1 if atoms are superimposed."""
    xyz, separation, queue = spheres.xyz, environment.separation, environment.queue
    points, relation, conformer = environment.points, environment.relation, spheres.conformer
    x, y, z = xyz[atom, 0, 0], xyz[atom, 0, 1], xyz[atom, 0, 2]
    point_count = find_neighbors(
        cells, x, y, z, cells.cell_size, points, environment.squared_distances
    )
    if point_count > MAX_NEIGHBORS:
        occupancy_sum = 0.0
        for index in range(point_count):
            occupancy_sum += spheres.occupancy[spheres.occupied_atoms[points[index]]]
        if occupancy_sum > MAX_NEIGHBORS or point_count > _MAX_LISTED_NEIGHBORS:
            return -1

    separation[atom], queue[0] = 0, atom
    head, tail = 0, 1
    while head < tail and separation[queue[head]] < NOT_BONDED - 1:
        source = queue[head]
        for index in range(spheres.neighbor_start[source], spheres.neighbor_start[source + 1]):
            target = spheres.neighbors[index]
            if separation[target] == NOT_BONDED:
                separation[target], queue[tail] = separation[source] + 1, target
                tail += 1
        head += 1

    count = 0
    for index in range(point_count):
        other = spheres.occupied_atoms[points[index]]
        bond_count = separation[other]
        for hydrogen in range(spheres.hydrogen_count[other] + 1):
            column = min(hydrogen, 1)
            for axis in range(3):
                environment.xyz[count, axis] = xyz[other, hydrogen, axis]
            environment.sphere[count] = 4 * other + hydrogen
            environment.sphere_type[count] = spheres.sphere_type[other, column]
            relation[count, 0] = bond_count >= NOT_BONDED
            relation[count, 1] = bond_count + column >= NOT_BONDED
            label = conformer[other, column]
            if label:
                for own_column in range(2):
                    if conformer[atom, own_column] and conformer[atom, own_column] != label:
                        relation[count, own_column] = -1
            count += 1
    for index in range(tail):
        separation[queue[index]] = NOT_BONDED
    return count


@njit(cache=True)
def compute_squared_distance(xyz: FloatArray, index: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = xyz[index, 0] - x, xyz[index, 1] - y, xyz[index, 2] - z
    return float(dx * dx + dy * dy + dz * dz)
