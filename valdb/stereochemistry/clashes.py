"""All-atom clashes, as Probe finds them on the hydrogens that Reduce adds (Word et al. 1999).

Probe tests only an atom's free surface: an overlap that lies within the atom's bonded neighbors,
or within a deeper overlap, is not counted again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.runtime.jit import njit
from valdb.stereochemistry.atom_types import CLASH_DISTANCE, CLASH_OVERLAP, RADIUS
from valdb.stereochemistry.bond_graph import BondGraph
from valdb.stereochemistry.hydrogens import Vector, build_axes
from valdb.stereochemistry.spheres import (
    MAX_NEIGHBORS,
    NOT_BONDED,
    Environment,
    SphereModel,
    allocate_environment,
    compute_squared_distance,
    fill_environment,
)
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.neighbors import CellList, CoincidentAtomsError, find_neighbors

BURIED_CLASH_OVERLAP = 0.6  # Å; heavy atoms that overlap this much clash even without free surface
DOT_DENSITY = 16  # per Å², as in Probe
_MAX_DOTS = 32  # for one overlap
_OWN_BIT = 32  # in a 64-bit mask of the atoms whose indices are near one atom's
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_DOT_COSINE, _DOT_SINE = (f(_GOLDEN_ANGLE * np.arange(_MAX_DOTS)) for f in (np.cos, np.sin))


class Clashes(NamedTuple):
    """One row for each pair of spheres."""

    atoms: IntArray  # (pairs, 2) the heavy atoms, or those that the hydrogens ride on
    hydrogens: IntArray  # (pairs, 2) 0 for the heavy atom itself, or which of its hydrogens
    overlap: FloatArray  # Å
    is_counted: BoolArray  # in the clashscore: not buried overlaps, nor those of two waters


def find_clashes(graph: BondGraph, spheres: SphereModel) -> Clashes:
    """Return the clashes of every conformer. Raise `CoincidentAtomsError` if atoms coincide."""
    model, cells = graph.match.model, graph.cells
    environment = allocate_environment(spheres, cells)
    is_candidate = np.zeros(len(model), bool)
    bonded = np.full((NOT_BONDED, len(model)), np.uint64(1 << _OWN_BIT))
    _mark_candidates(spheres, cells, environment, bonded, is_candidate)
    candidates = np.flatnonzero(is_candidate)
    rows = np.empty((4 * len(candidates), 3), np.int64)
    while (count := _list_overlaps(spheres, cells, environment, candidates, rows)) > len(rows):
        rows = np.empty((count, 3), np.int64)
    if count < 0:
        x, y, z = model.xyz[~count]
        raise CoincidentAtomsError(
            f"atoms are superimposed near ({x:.0f}, {y:.0f}, {z:.0f}). Remove the copies."
        )

    pairs, is_exposed = np.sort(rows[:count, :2], axis=1), rows[:count, 2] > 0
    order = np.lexsort((~is_exposed, pairs[:, 1], pairs[:, 0]))
    order = order[np.diff(pairs[order], axis=0, prepend=-1).any(axis=1)]
    atoms, hydrogens = np.divmod(pairs[order], 4)
    distance = np.linalg.norm(np.diff(spheres.xyz[atoms, hydrogens], axis=1)[:, 0], axis=1)
    radii = RADIUS[spheres.sphere_type[atoms, np.minimum(hydrogens, 1)]]
    # Rounded, or an overlap such as 0.445 Å would print differently as the model is rotated.
    overlap = (radii.sum(axis=1) - distance).round(8)
    is_water = model.residue_type[model.residue_index[atoms]] == ComponentType.WATER
    is_counted = is_exposed[order] & ~is_water.all(axis=1)
    is_kept = is_counted | (overlap >= BURIED_CLASH_OVERLAP)
    return Clashes(atoms[is_kept], hydrogens[is_kept], overlap[is_kept], is_counted[is_kept])


def count_clashes(
    clashes: Clashes, spheres: SphereModel, is_selected: BoolArray
) -> tuple[int, int]:
    """Return the counted clashes among the `is_selected` atoms, and those atoms' sphere count."""
    atoms = spheres.occupied_atoms[is_selected[spheres.occupied_atoms]]
    clash_count = np.count_nonzero(clashes.is_counted & is_selected[clashes.atoms].all(axis=1))
    return int(clash_count), len(atoms) + int(spheres.hydrogen_count[atoms].sum())


@njit(cache=True, error_model="numpy")
def _mark_candidates(
    spheres: SphereModel,
    cells: CellList,
    environment: Environment,
    bonded: NDArray[np.uint64],
    is_candidate: BoolArray,
) -> None:
    """Mark at least the atoms that are crowded, or that clash or have a hydrogen that does.

    `bonded` has masks with `_OWN_BIT`, whose row n gets the atoms that are within n bonds. A bond
    between distant indices is missed, which only adds candidates.
    """
    for bond_count in range(1, NOT_BONDED):
        for atom in range(len(is_candidate)):
            for index in range(spheres.neighbor_start[atom], spheres.neighbor_start[atom + 1]):
                other = spheres.neighbors[index]
                if abs(other - atom) < _OWN_BIT:
                    mask, shift = bonded[bond_count - 1, other], np.uint64(abs(other - atom))
                    bonded[bond_count, atom] |= mask << shift if other > atom else mask >> shift
    xyz, points, squared_distances = spheres.xyz, environment.points, environment.squared_distances
    for atom in spheres.occupied_atoms:
        x, y, z = xyz[atom, 0, 0], xyz[atom, 0, 1], xyz[atom, 0, 2]
        point_count = find_neighbors(cells, x, y, z, cells.cell_size, points, squared_distances)
        is_candidate[atom] |= point_count > MAX_NEIGHBORS
        # Keep the later atoms that are far enough in the graph, without a branch for each.
        count, excluded = 0, bonded[NOT_BONDED - 2, atom]
        for index in range(point_count):
            other = points[np.uint64(count)] = spheres.occupied_atoms[np.uint32(points[index])]
            count += (other > atom) & (_get_mask_bit(excluded, other - atom) == 0)
        for index in range(count):
            other = np.uint32(points[index])
            # One bond short of `NOT_BONDED`, only the hydrogens can clash.
            first = _get_mask_bit(bonded[NOT_BONDED - 1, atom], other - atom)
            for i in range(first, spheres.hydrogen_count[atom] + 1):
                own_type = np.uint8(spheres.sphere_type[atom, min(i, 1)])
                x, y, z = xyz[atom, i, 0], xyz[atom, i, 1], xyz[atom, i, 2]
                for j in range(first, spheres.hydrogen_count[other] + 1):
                    limit = CLASH_DISTANCE[
                        own_type, np.uint8(spheres.sphere_type[other, min(j, 1)])
                    ]
                    dx, dy, dz = xyz[other, j, 0] - x, xyz[other, j, 1] - y, xyz[other, j, 2] - z
                    if dx * dx + dy * dy + dz * dz < limit**2:
                        is_candidate[atom] = is_candidate[other] = True


@njit(inline="always")
def _get_mask_bit(mask: np.uint64, index_offset: int) -> np.int64:
    """Return 1 if `mask` has the atom `index_offset` after its own, and otherwise 0."""
    bit = np.int64(mask >> np.uint64((_OWN_BIT + index_offset) & 63)) & 1
    return bit * (index_offset < _OWN_BIT)


@njit(cache=True, error_model="numpy")
def _list_overlaps(
    spheres: SphereModel,
    cells: CellList,
    environment: Environment,
    candidates: IntArray,
    rows: IntArray,
) -> int:
    """Count the clashes from both sides, and write those that fit into `rows`.

    A row has two spheres, and whether the first has free surface within the second. If atoms
    are superimposed around a candidate, return the bitwise complement of its index.
    """
    xyz, around, total = spheres.xyz, environment.xyz, 0
    for atom in candidates:
        count = fill_environment(spheres, cells, environment, atom)
        if count < 0:
            return int(~atom)
        # A bonded atom orients the dots, so that they do not depend on the model's rotation.
        start = spheres.neighbor_start[atom]
        bonded = spheres.neighbors[start] if start < spheres.neighbor_start[atom + 1] else atom - 1
        for hydrogen in range(spheres.hydrogen_count[atom] + 1):
            column, anchor = min(hydrogen, 1), atom if hydrogen else bonded
            sphere_type = spheres.sphere_type[atom, column]
            x, y, z = xyz[atom, hydrogen, 0], xyz[atom, hydrogen, 1], xyz[atom, hydrogen, 2]
            a, b, c = xyz[anchor, 0, 0] - x, xyz[anchor, 0, 1] - y, xyz[anchor, 0, 2] - z
            for index in range(count):
                limit = CLASH_DISTANCE[sphere_type, environment.sphere_type[index]]
                squared = compute_squared_distance(around, index, x, y, z)
                if environment.relation[index, column] != 1 or squared >= limit**2:
                    continue
                dx, dy, dz = around[index, 0] - x, around[index, 1] - y, around[index, 2] - z
                axes, radius = build_axes(dx, dy, dz, a, b, c), RADIUS[sphere_type]
                is_exposed = _has_free_dot(
                    environment, count, column, index, (x, y, z), radius, axes
                )
                if is_exposed or (hydrogen == 0 and environment.sphere[index] % 4 == 0):
                    if total < len(rows):
                        rows[total, 0], rows[total, 1] = (
                            4 * atom + hydrogen,
                            environment.sphere[index],
                        )
                        rows[total, 2] = is_exposed
                    total += 1
    return total


@njit(cache=True, error_model="numpy")
def _has_free_dot(
    environment: Environment,
    count: int,
    column: int,
    target: int,
    center: Vector,
    radius: float,
    axes: tuple[Vector, Vector, Vector],
) -> bool:
    """Whether a sphere has a dot deep in `target`, in no bonded sphere, and deeper in no other.

    The dots spiral outwards over the cap of the sphere that lies deep enough.
    """
    (x, y, z), (u, v, w), xyz = center, axes, environment.xyz
    squared = compute_squared_distance(xyz, target, x, y, z)
    target_radius = RADIUS[environment.sphere_type[target]]
    rim = radius**2 + squared - (target_radius - CLASH_OVERLAP) ** 2
    rim /= 2 * radius * math.sqrt(squared)
    if not -1 < rim < 1:
        return False
    dot_count = min(2 * math.pi * radius**2 * (1 - rim) * DOT_DENSITY, _MAX_DOTS)
    for dot in range(int(dot_count + 0.5)):
        along = radius * (1 - (1 - rim) * (dot + 0.5) / dot_count)
        across = math.sqrt(radius**2 - along**2)
        b, c = across * _DOT_COSINE[dot], across * _DOT_SINE[dot]
        px = x + along * u[0] + b * v[0] + c * w[0]
        py = y + along * u[1] + b * v[1] + c * w[1]
        pz = z + along * u[2] + b * v[2] + c * w[2]
        depth = target_radius - math.sqrt(compute_squared_distance(xyz, target, px, py, pz))
        for index in range(count):
            relation = environment.relation[index, column]
            if relation >= 0:
                core = RADIUS[environment.sphere_type[index]] - depth * relation - 1e-6
                if compute_squared_distance(xyz, index, px, py, pz) < core * abs(core):
                    break
        else:
            return True
    return False
