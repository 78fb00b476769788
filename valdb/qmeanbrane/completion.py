"""Modeling of missing atoms, so that truncated side chains leave no cavities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.membrane.bilayer import get_residue_coordinates
from valdb.qmeanbrane.dimensions import EMPTY_ROTAMER_COST
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import CA, CB, HAS_ATOM, SLOT_COUNT, UNK, C, N, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import compute_backbone_frames, normalize_vectors
from valdb.structure.neighbors import CellList, build_cell_list, find_neighbors
from valdb.structure.structure import Structure, get_slot_coordinates, replace_atoms

_CARBONYL_BOND_LENGTH = 1.23  # Å
_NEIGHBOR_RADIUS = 13.0  # Å between the CA atoms of two residues whose side chains may clash
_MAX_SIDE_CHAIN_DISTANCE = 9.0  # Å from Cβ to the furthest atom that a side chain can contact
_CLASH_DISTANCE = 3.5  # Å; a closer pair costs _CLASH_WEIGHT times the squared overlap
_CLASH_WEIGHT = 4.0
_DEVIATION_WEIGHT = 6.0  # per Å² between a rotamer atom and the corresponding model atom
_PASS_COUNT = 2
_PADDING_COORDINATE = 1e3  # Å, beyond `_CLASH_DISTANCE`


class _PackingBuffers(NamedTuple):
    """Buffers for the surroundings of one residue. Coordinates are in its backbone frame."""

    neighbors: NDArray[np.int32]
    squared_distances: NDArray[np.float64]
    own: FloatArray  # (3, LANES), by slot; NaN where there is no atom
    nearby: FloatArray  # (3, capacity): the atoms of other residues that its side chain may contact


def complete_missing_atoms(
    structure: Structure, library: RotamerLibrary, extra_cost: FloatArray | float = 0
) -> Structure:
    """Return `structure` with missing atoms added to each standard residue that has N, CA and C.

    Each residue gets the rotamer of lowest cost, from frequency, clashes and deviation from
    existing atoms. `extra_cost`, (residues, rotamers), is added to that cost. Existing atoms do not
    move.
    """
    types = structure.residue_type
    is_missing = structure.missing_atoms & (~structure.lacks_backbone & (types != UNK))[:, None]
    if not is_missing.any():
        return structure
    xyz = get_slot_coordinates(structure)
    planar = np.flatnonzero(is_missing[:, O] & structure.bonded_to_next)
    bonds = xyz[planar, C] - np.stack([xyz[planar, CA], xyz[planar + 1, N]])
    xyz[planar, O] = xyz[planar, C] + _CARBONYL_BOND_LENGTH * normalize_vectors(
        normalize_vectors(bonds).sum(axis=0)
    )
    is_missing[planar, O] = False
    cells = build_cell_list(get_residue_coordinates(structure), _NEIGHBOR_RADIUS)
    cost = (library.rotamer_cost[np.minimum(types, UNK - 1)] + extra_cost).astype(np.float64)
    slot_xyz = np.full((len(xyz), 3, simd.LANES), np.nan)
    slot_xyz[..., :SLOT_COUNT] = xyz.mT
    buffers = _PackingBuffers(
        np.empty(cells.buffer_size, np.int32),
        np.empty(cells.buffer_size),
        np.empty((3, simd.LANES)),
        np.empty((3, simd.LANES * cells.buffer_size)),
    )
    _pack_side_chains(
        np.tile(np.flatnonzero(is_missing.any(axis=1)), _PASS_COUNT),
        cells,
        slot_xyz,
        is_missing,
        types.astype(np.int64),
        compute_backbone_frames(structure),
        library.rotamers,
        cost,
        buffers,
    )
    return replace_atoms(structure, slot_xyz[..., :SLOT_COUNT].mT)


def compute_missing_fraction(structure: Structure) -> FloatArray:
    """Return each residue's fraction of missing atoms, excluding N, CA and C."""
    expected_count = HAS_ATOM[:, O:].sum(axis=1)[structure.residue_type]
    fraction: FloatArray = structure.missing_atoms[:, O:].sum(axis=1) / expected_count
    return fraction


@njit(cache=True, error_model="numpy")
def _pack_side_chains(
    residues: IntArray,
    cells: CellList,
    xyz: FloatArray,
    is_missing: BoolArray,
    types: IntArray,
    axes: FloatArray,
    rotamers: FloatArray,
    cost: FloatArray,
    buffers: _PackingBuffers,
) -> None:
    """Fill the `is_missing` atoms of `xyz`, (residues, 3, LANES), for `residues` in turn."""
    for i in residues:
        ca = xyz[i, 0, CA], xyz[i, 1, CA], xyz[i, 2, CA]
        count = _gather_surroundings(i, ca, cells, xyz, axes, buffers)
        best, best_cost = -1, np.inf
        for rotamer in range(rotamers.shape[1]):
            total = cost[i, rotamer]
            if total < min(best_cost, EMPTY_ROTAMER_COST):
                total += _compute_rotamer_cost(
                    rotamers[types[i], rotamer], is_missing[i], buffers.own, buffers.nearby, count
                )
                if total < best_cost:
                    best, best_cost = rotamer, total
        for slot in range(SLOT_COUNT if best >= 0 else 0):
            for axis in range(3 if is_missing[i, slot] else 0):
                point = rotamers[types[i], best, slot]
                partial_sum = point[0] * axes[i, 0, axis] + point[1] * axes[i, 1, axis]
                xyz[i, axis, slot] = ca[axis] + partial_sum + point[2] * axes[i, 2, axis]


@njit(inline="always")
def _gather_surroundings(
    i: int,
    ca: tuple[float, float, float],
    cells: CellList,
    xyz: FloatArray,
    axes: FloatArray,
    buffers: _PackingBuffers,
) -> int:
    """Fill `buffers` for residue `i`, and return the number of nearby atoms."""
    neighbors, squared, own, nearby = buffers
    count = 0
    for k in range(find_neighbors(cells, ca[0], ca[1], ca[2], cells.cell_size, neighbors, squared)):
        other = neighbors[k]
        x, y = simd.load(xyz, (other, 0, 0)) - ca[0], simd.load(xyz, (other, 1, 0)) - ca[1]
        z = simd.load(xyz, (other, 2, 0)) - ca[2]
        u = x * axes[i, 0, 0] + y * axes[i, 0, 1] + z * axes[i, 0, 2]
        v = x * axes[i, 1, 0] + y * axes[i, 1, 1] + z * axes[i, 1, 2]
        w = x * axes[i, 2, 0] + y * axes[i, 2, 1] + z * axes[i, 2, 2]
        is_near = (u - 1.5) * (u - 1.5) + v * v + w * w < _MAX_SIDE_CHAIN_DISTANCE**2  # not if NaN
        for axis, values in enumerate((u, v, w)):
            if other == i:
                simd.store(own, (axis, 0), values)
            else:
                simd.store_selected(nearby, (axis, count), values, is_near)
        count += np.sum(is_near) * (other != i)
    for axis in range(3):
        simd.store(nearby, (axis, count), simd.convert(_PADDING_COORDINATE, np.float64))
    return count


@njit(inline="always")
def _compute_rotamer_cost(
    rotamer: FloatArray, is_missing: BoolArray, own: FloatArray, nearby: FloatArray, count: int
) -> float:
    """Return the cost of `rotamer`: deviation from the `own` atoms plus clashes with `nearby`."""
    deviation, clashes = 0.0, simd.convert(0, np.float64)
    for slot in range(CB + 1, SLOT_COUNT):
        x, y, z = rotamer[slot, 0], rotamer[slot, 1], rotamer[slot, 2]
        if is_missing[slot]:
            for k in range(0, count, simd.LANES):
                dx, dy = simd.load(nearby, (0, k)) - x, simd.load(nearby, (1, k)) - y
                dz = simd.load(nearby, (2, k)) - z
                squared = dx * dx + dy * dy + dz * dz
                if np.sum(squared < _CLASH_DISTANCE**2):
                    overlap = np.maximum(_CLASH_DISTANCE - np.sqrt(squared), 0)
                    clashes += overlap * overlap
        elif not np.isnan(own[0, slot]):
            deviation += (own[0, slot] - x) ** 2 + (own[1, slot] - y) ** 2 + (own[2, slot] - z) ** 2
    return float(_DEVIATION_WEIGHT * deviation + _CLASH_WEIGHT * np.sum(clashes))
