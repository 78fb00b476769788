"""Solvent-accessible surface area by the method of Shrake and Rupley (1973).

Each atom's sphere points are fixed in its residue's frame, so areas are invariant under rotation. A
point's weight falls linearly at the rim of a neighbour's cap, so areas vary smoothly with the
coordinates and few points suffice.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.runtime import simd
from valdb.runtime.jit import njit
from valdb.structure.amino_acids import ATOM_NAMES, ELEMENTS, IS_PLANAR_CARBON, RESIDUE_TYPES, UNK
from valdb.structure.arrays import BoolArray, FloatArray
from valdb.structure.geometry import generate_sphere_points
from valdb.structure.neighborhoods import (
    NeighborhoodSearch,
    gather_neighborhood,
    group_atoms,
    load_displacements,
    prepare_search,
)
from valdb.structure.structure import Structure, cache_per_structure

PROBE_RADIUS = 1.4  # Å, water

# Å, by type and slot: Chothia's (1976) radii, as NACCESS uses them.
ATOM_RADII = np.select(
    [IS_PLANAR_CARBON, ELEMENTS == "C", ATOM_NAMES == "NZ", ELEMENTS == "N", ELEMENTS == "O"],
    [1.76, 1.87, 1.50, 1.65, 1.40],
    default=1.85,
)

MAX_OCCLUSION_DISTANCE = 2 * (float(ATOM_RADII.max()) + PROBE_RADIUS)  # Å between two atoms

# Å², in the order of RESIDUE_TYPES: the theoretical maxima of Tien et al. (2013).
MAX_RESIDUE_AREA = np.zeros(len(RESIDUE_TYPES))
MAX_RESIDUE_AREA[:10] = 129, 274, 195, 193, 167, 225, 223, 104, 224, 197
MAX_RESIDUE_AREA[10:UNK] = 201, 236, 224, 240, 159, 155, 172, 285, 263, 174
MAX_RESIDUE_AREA[UNK] = MAX_RESIDUE_AREA[RESIDUE_TYPES.index("ALA")]

_POINT_COUNT = 4 * simd.LANES
_SPHERE_POINTS = np.ascontiguousarray(generate_sphere_points(_POINT_COUNT).T, dtype=np.float32)
_SWITCHING_RADIANS = 0.15  # width of the transition from buried to exposed
# An atom's tag is its chain index, above these bits with its radius in units of _RADIUS_UNIT Å.
_RADIUS_BITS, _RADIUS_UNIT = 9, 0.01


@dataclass(frozen=True, eq=False)
class AccessibleSurface:
    """Solvent-accessible areas per atom and per residue."""

    area: FloatArray  # (atoms,), Å²
    outward_direction: FloatArray  # (atoms, 3): mean unit vector to exposed points; 0 if buried
    residue_area: FloatArray  # (residues,), Å²
    relative_area: FloatArray  # (residues,): area / MAX_RESIDUE_AREA; may exceed 1 at a terminus
    isolated_chain_area: FloatArray  # (atoms,), Å² in the absence of the other chains
    is_near_other_chain: BoolArray  # (atoms,): within MAX_OCCLUSION_DISTANCE of one


class _CapBuffers(NamedTuple):
    """The caps that neighbours cover on one atom's sphere."""

    caps: NDArray[np.float32]  # (4, capacity): see `_find_caps`
    indices: NDArray[np.int32]  # (2, capacity): the caps of the atom's chain, and of the others
    points: NDArray[np.float32]  # (3, _POINT_COUNT): the unit sphere, rotated with the residue


@cache_per_structure
def compute_accessible_surface(structure: Structure) -> AccessibleSurface:
    """Return the accessible area of each atom and residue of `structure`, all chains together."""
    radius = (
        ATOM_RADII[structure.residue_type[structure.atom_residue], structure.atom_slot]
        + PROBE_RADIUS
    )
    chain = structure.chain.astype(np.int32)[structure.atom_residue]
    tag = chain << _RADIUS_BITS | np.rint(radius / _RADIUS_UNIT).astype(np.int32)
    search = prepare_search(group_atoms(structure), tag, MAX_OCCLUSION_DISTANCE)
    buffers = _CapBuffers(
        np.empty((4, len(search.tag)), np.float32),
        np.empty((2, len(search.tag)), np.int32),
        np.empty_like(_SPHERE_POINTS),
    )
    directions, point_counts = np.empty((len(tag), 3)), np.empty((2, len(tag)))
    is_near_other_chain = np.empty(len(tag), bool)
    frames = _compute_residue_frames(structure)
    _sum_exposed_points(search, frames, buffers, directions, point_counts, is_near_other_chain)
    isolated_chain_area, area = point_counts * (4 * np.pi / _POINT_COUNT) * radius**2
    residue_area = np.bincount(structure.atom_residue, area, len(structure)).astype(np.float64)
    return AccessibleSurface(
        area,
        directions / np.maximum(point_counts[1, :, None], 1e-9),
        residue_area,
        residue_area / MAX_RESIDUE_AREA[structure.residue_type],
        isolated_chain_area,
        is_near_other_chain,
    )


def _compute_residue_frames(structure: Structure) -> FloatArray:
    """Return (residues, 3, 3) axes, as rows, from N, CA and C, or else the chain's next atoms."""
    first_atom = np.searchsorted(structure.atom_residue, np.arange(len(structure) + 1))
    chain_end = first_atom[np.searchsorted(structure.chain, structure.chain, side="right")]
    origin = np.minimum(first_atom[:-1], chain_end - 3)
    a, b, c = (structure.xyz.take(origin + step, axis=0, mode="clip") for step in range(3))
    normal = np.cross(b - a, c - a)
    frames = np.stack([b - a, np.cross(normal, b - a), normal], axis=1)
    frames[np.einsum("ij,ij->i", normal, normal) < 1e-6] = np.eye(3)
    orthonormal: FloatArray = frames / np.sqrt(np.einsum("ijk,ijk->ij", frames, frames))[:, :, None]
    return orthonormal


# Only a function that no compiled one calls may have fastmath. A callee is optimised again in its
# caller, and then rounds differently in the run that compiles it and in those that load it.
@njit(cache=True, fastmath=True, error_model="numpy")
def _sum_exposed_points(
    search: NeighborhoodSearch,
    frames: FloatArray,
    buffers: _CapBuffers,
    directions: FloatArray,
    point_counts: FloatArray,
    is_near_other_chain: BoolArray,
) -> None:
    """Write each atom's sum of exposed directions, its point counts, and `is_near_other_chain`.

    The counts are (2, atoms): exposed in the atom's chain alone, and among all chains.
    """
    groups, (caps, indices, points) = search.groups, buffers
    for group in range(len(groups.center)):
        count, residue = gather_neighborhood(search, group, group, group), groups.residue[group]
        for axis in range(3):
            for start in range(0, _POINT_COUNT, simd.LANES):
                x, y, z = (
                    frames[residue, 0, axis],
                    frames[residue, 1, axis],
                    frames[residue, 2, axis],
                )
                simd.store(points, (axis, start), _project_points(_SPHERE_POINTS, start, x, y, z))
        for i in range(groups.start[group], groups.start[group + 1]):
            cap_counts, is_near_other_chain[i] = _find_caps(search, i, count, caps, indices)
            a = b = c = d = simd.convert(1, np.float32)  # the exposure of each vector of points
            for stage in range(2):
                for k in range(cap_counts[stage]):
                    cap = np.uint32(indices[stage, k])
                    x, y, z, rim = caps[0, cap], caps[1, cap], caps[2, cap], caps[3, cap]
                    a = np.minimum(a, rim - _project_points(points, 0, x, y, z))
                    b = np.minimum(b, rim - _project_points(points, simd.LANES, x, y, z))
                    c = np.minimum(c, rim - _project_points(points, 2 * simd.LANES, x, y, z))
                    d = np.minimum(d, rim - _project_points(points, 3 * simd.LANES, x, y, z))
                a, b, c, d = np.maximum(a, 0), np.maximum(b, 0), np.maximum(c, 0), np.maximum(d, 0)
                point_counts[stage, i] = np.sum(a + b + c + d)
            for axis in range(3):
                directions[i, axis] = np.sum(
                    a * simd.load(points, (axis, 0))
                    + b * simd.load(points, (axis, simd.LANES))
                    + c * simd.load(points, (axis, 2 * simd.LANES))
                    + d * simd.load(points, (axis, 3 * simd.LANES))
                )


@njit(inline="always")
def _find_caps(
    search: NeighborhoodSearch,
    atom: int,
    count: int,
    caps: NDArray[np.float32],
    indices: NDArray[np.int32],
) -> tuple[tuple[int, int], bool]:
    """Write the cap (v, c) that each of `count` gathered atoms covers on the sphere of `atom`.

    The exposure of point p is at most c - v·p, which is 1/2 on the cap's rim. Return the lengths
    of the two lists in `indices`, and whether another chain is within `MAX_OCCLUSION_DISTANCE`.
    """
    own_tag, radius_mask = search.atom_tag[atom], (1 << _RADIUS_BITS) - 1
    radius = (own_tag & radius_mask) * _RADIUS_UNIT
    own_count = other_count = near_count = 0
    for k in range(0, count, simd.LANES):
        x, y, z, squared = load_displacements(search.xyz, k, search.groups.offset, atom)
        tag = simd.load(search.tag, k)
        other_radius = simd.convert(tag & radius_mask, np.float32) * _RADIUS_UNIT
        projection = (squared + radius * radius - other_radius * other_radius) * (0.5 / radius)
        squared_rim = np.maximum(squared - projection * projection, 1e-6)
        scale = (1 / _SWITCHING_RADIANS) / np.sqrt(squared_rim)
        simd.store(caps, (0, k), scale * x)
        simd.store(caps, (1, k), scale * y)
        simd.store(caps, (2, k), scale * z)
        simd.store(caps, (3, k), scale * projection + 0.5)
        reach = other_radius + radius
        is_overlapping = (squared > 1e-6) & (squared < reach * reach)
        chain_difference = (tag >> _RADIUS_BITS) - (own_tag >> _RADIUS_BITS)
        is_own = is_overlapping & (chain_difference == 0)
        is_other = is_overlapping & (chain_difference != 0)
        index = simd.load(simd.LANE_INDEX, 0) + k
        simd.store_selected(indices, (0, own_count), index, is_own)
        simd.store_selected(indices, (1, other_count), index, is_other)
        own_count, other_count = own_count + np.sum(is_own), other_count + np.sum(is_other)
        near_count += np.sum((squared < MAX_OCCLUSION_DISTANCE**2) & (chain_difference != 0))
    return (own_count, other_count), near_count > 0


@njit(inline="always")
def _project_points(points: FloatArray, start: int, x: float, y: float, z: float) -> simd.Vector:
    """Return the dot products of (x, y, z) with the vector of `points`, (3, n), from `start` on."""
    return (
        simd.load(points, (0, start)) * x
        + simd.load(points, (1, start)) * y
        + simd.load(points, (2, start)) * z
    )
