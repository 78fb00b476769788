"""The atoms around each residue, gathered into arrays that kernels process as SIMD vectors.

All atoms of a residue share one neighbor search. Coordinates are float32 offsets from the residue's
centroid, so their precision does not depend on the model's position.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import SLOT_COUNT
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.neighbors import CellList, build_cell_list, check_atom_density, find_neighbors
from valdb.structure.structure import Structure, cache_per_structure

_MAX_GROUP_RADIUS = 5.5  # Å from centroid to any atom; only distorted residues exceed it
_PADDING_COORDINATE = 1e3  # Å, beyond every cutoff


class AtomGroups(NamedTuple):
    """Runs of atoms: one for each residue, or for each atom of a distorted residue."""

    start: IntArray  # (groups + 1,) the index of each group's first atom
    residue: IntArray  # (groups,)
    center: FloatArray  # (groups, 3)
    radius: FloatArray  # (groups,)
    offset: NDArray[np.float32]  # (3, atoms + LANES), from the center of the atom's group


class NeighborhoodSearch(NamedTuple):
    """The inputs and buffers of `gather_neighborhood`."""

    groups: AtomGroups
    atom_tag: NDArray[np.int32]  # (atoms + LANES,)
    cutoff: float
    max_group_radius: float
    cells: CellList  # of the group centers
    nearby_groups: NDArray[np.int32]
    squared_distances: NDArray[np.float64]
    xyz: NDArray[np.float32]  # (3, capacity): the gathered atoms, from the group's center
    tag: NDArray[np.int32]  # (capacity,): their values of `atom_tag`


@cache_per_structure
def group_atoms(structure: Structure) -> AtomGroups:
    """Return the groups of all atoms. Raise `CoincidentAtomsError` if many are superimposed."""
    check_atom_density(structure.xyz)
    return group_points(structure.xyz, structure.atom_residue)


def group_points(xyz: FloatArray, residue: IntArray) -> AtomGroups:
    """Return the groups of the points `xyz`, (n, 3) in Å, whose `residue` indices are sorted."""
    is_first = np.diff(residue, prepend=-1) != 0
    groups = _build_groups(xyz, residue, is_first)
    if (is_distorted := groups.radius > _MAX_GROUP_RADIUS).any():
        is_first |= np.repeat(is_distorted, np.diff(groups.start))
        return _build_groups(xyz, residue, is_first)
    return groups


def prepare_search(groups: AtomGroups, atom_tag: IntArray, cutoff: float) -> NeighborhoodSearch:
    """Return a search for the atoms within `cutoff` Å of any atom of a group.

    `atom_tag` has an int32 value for each atom, which is gathered with its coordinates. Atoms with
    a negative tag are never gathered.
    """
    max_radius = float(groups.radius.max(initial=0))
    cells = build_cell_list(groups.center, cutoff + 2 * max_radius)
    capacity = SLOT_COUNT * cells.buffer_size
    return NeighborhoodSearch(
        groups,
        np.concatenate([atom_tag, simd.LANE_INDEX], dtype=np.int32),
        float(cutoff),
        max_radius,
        cells,
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
        np.empty((3, capacity), np.float32),
        np.empty(capacity, np.int32),
    )


@njit(cache=True, fastmath=False, error_model="numpy")  # else inherited from the first caller
def gather_neighborhood(
    search: NeighborhoodSearch, group: int, skipped_start: int, skipped_stop: int
) -> int:
    """Write the atoms around `group` to `search.xyz` and `search.tag`, and return their count.

    The groups from `skipped_start` to before `skipped_stop` are omitted. Some of the atoms are
    beyond the cutoff. A vector of distant atoms with the tag 0 follows them.
    """
    groups, nearby, squared = search.groups, search.nearby_groups, search.squared_distances
    x, y, z = groups.center[group, 0], groups.center[group, 1], groups.center[group, 2]
    reach = search.cutoff + groups.radius[group]
    group_count = 0
    for k in range(
        find_neighbors(search.cells, x, y, z, reach + search.max_group_radius, nearby, squared)
    ):
        other = nearby[np.uint64(group_count)] = np.uint32(nearby[k])
        is_included = (other < skipped_start) | (other >= skipped_stop)
        group_count += is_included & (squared[k] < (reach + groups.radius[other]) ** 2)
    count = 0
    for k in range(group_count):
        other = np.uint32(nearby[k])
        first, stop = groups.start[other], groups.start[other + 1]
        dx = simd.load(groups.offset, (0, first)) + (groups.center[other, 0] - x)
        dy = simd.load(groups.offset, (1, first)) + (groups.center[other, 1] - y)
        dz = simd.load(groups.offset, (2, first)) + (groups.center[other, 2] - z)
        tag = simd.load(search.atom_tag, first)
        is_near = dx * dx + dy * dy + dz * dz <= reach * reach
        is_near &= (simd.load(simd.LANE_INDEX, 0) < stop - first) & (tag >= 0)
        simd.store_selected(search.xyz, (0, count), dx, is_near)
        simd.store_selected(search.xyz, (1, count), dy, is_near)
        simd.store_selected(search.xyz, (2, count), dz, is_near)
        simd.store_selected(search.tag, count, tag, is_near)
        count += np.sum(is_near)
    for axis in range(3):
        simd.store(search.xyz, (axis, count), simd.convert(_PADDING_COORDINATE, np.float32))
    simd.store(search.tag, count, simd.convert(0, np.int32))
    return count


@njit(inline="always")
def load_displacements(
    xyz: FloatArray, start: int, offset: FloatArray, atom: int
) -> tuple[simd.Vector, simd.Vector, simd.Vector, simd.Vector]:
    """Return x, y, z and the squared distance from `atom` to the gathered `xyz` from `start` on."""
    dx = simd.load(xyz, (0, start)) - offset[0, np.uint64(atom)]
    dy = simd.load(xyz, (1, start)) - offset[1, np.uint64(atom)]
    dz = simd.load(xyz, (2, start)) - offset[2, np.uint64(atom)]
    return dx, dy, dz, dx * dx + dy * dy + dz * dz


def _build_groups(xyz: FloatArray, residue: IntArray, is_first: BoolArray) -> AtomGroups:
    first = np.flatnonzero(is_first)
    start = np.append(first, len(xyz))
    center = np.add.reduceat(xyz, first) / np.diff(start)[:, None]
    offset = np.zeros((3, len(xyz) + simd.LANES), np.float32)
    offset[:, : len(xyz)] = (xyz - np.repeat(center, np.diff(start), axis=0)).T
    squared_radius = np.maximum.reduceat(np.square(offset).sum(axis=0), first)
    radius = np.sqrt(squared_radius, dtype=np.float64)
    return AtomGroups(start, residue[first].astype(np.int64), center, radius, offset)
