"""Riding hydrogens, at the distances of the electron cloud (Williams et al. 2018).

The hydrogens of a heavy atom lie evenly on a cone whose axis points away from its neighbors. The
file's own hydrogens are ignored.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from valdb.runtime.jit import njit
from valdb.stereochemistry.atom_types import CLASH_DISTANCE, IS_ACCEPTOR, IS_DONOR, Hybridization
from valdb.stereochemistry.bond_graph import BondGraph
from valdb.stereochemistry.spheres import (
    Environment,
    SphereModel,
    allocate_environment,
    compute_squared_distance,
    fill_environment,
)
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.components import ChemicalComponent
from valdb.structure.neighbors import CellList

Vector = tuple[float, float, float]


class _Group(NamedTuple):
    length: float = 0.0  # Å
    tilt: float = 0.0  # degrees from the axis
    rotation: float = 0.0  # degrees about the axis, from the reference atom to the first hydrogen
    position_count: int = 0  # how many rotations to try; 0 if the hydrogens are fixed


# By hybridization, heavy neighbor count and hydrogen count. Other atoms get no hydrogens.
_GROUPS = {
    (Hybridization.NO_HYDROGENS, 0, 0): _Group(),
    (Hybridization.TETRAHEDRAL_CARBON, 3, 1): _Group(0.97),
    (Hybridization.TETRAHEDRAL_CARBON, 2, 2): _Group(0.97, 54.0, 270.0),
    (Hybridization.TETRAHEDRAL_CARBON, 1, 3): _Group(0.97, 70.5, 180.0),
    (Hybridization.TRIGONAL_CARBON, 2, 1): _Group(0.93),
    (Hybridization.TRIGONAL_CARBON, 1, 2): _Group(0.93, 60.0),
    (Hybridization.LINEAR_CARBON, 1, 1): _Group(0.93),
    (Hybridization.AMINE, 1, 3): _Group(0.89, 70.5, 180.0, 12),
    (Hybridization.AMINE, 2, 1): _Group(0.89),
    (Hybridization.AMINE, 3, 1): _Group(0.89),
    (Hybridization.TRIGONAL_NITROGEN, 2, 1): _Group(0.86),
    (Hybridization.TRIGONAL_NITROGEN, 1, 2): _Group(0.86, 60.0),
    (Hybridization.BACKBONE_NITROGEN, 2, 1): _Group(0.86),
    (Hybridization.IMIDAZOLE, 2, 1): _Group(0.86, position_count=1),
    (Hybridization.HYDROXYL, 1, 1): _Group(0.84, 70.5, 180.0, 36),
    (Hybridization.PHENOL, 1, 1): _Group(0.84, 70.0, 180.0, 2),
    (Hybridization.THIOETHER_METHYL, 1, 3): _Group(0.97, 70.5, 180.0, 12),
    (Hybridization.THIOL, 1, 1): _Group(1.2, 70.5, 180.0, 36),
}
_GROUP_INDEX = np.zeros((len(Hybridization), 4, 4), np.int8)
_GROUP_INDEX[*np.transpose(list(_GROUPS))] = range(len(_GROUPS))
_HYDROGEN_COUNT = np.array([key[2] for key in _GROUPS], np.int8)
_POSITION_COUNT = np.array([group.position_count for group in _GROUPS.values()])


def _compute_offsets() -> FloatArray:
    """Return (groups, 3, 3): each hydrogen along the axis, towards the reference, and across."""
    length, tilt, rotation, _ = np.array(list(_GROUPS.values())).T[..., None]
    spacing = 360 / np.maximum(_HYDROGEN_COUNT, 1)[:, None]
    tilt, rotation = np.radians(tilt), np.radians(rotation + spacing * np.arange(3))
    along, across = length * np.cos(tilt), length * np.sin(tilt)
    offsets = np.broadcast_arrays(along, across * np.cos(rotation), across * np.sin(rotation))
    return np.stack(offsets, -1)


_OFFSETS = _compute_offsets()


def add_hydrogens(graph: BondGraph) -> SphereModel:
    """Return the model's spheres, with OH, SH, NH₃ and SCH₃ rotated, and tautomers chosen."""
    match, model = graph.match, graph.match.model
    altloc, types = model.altloc.view(np.uint8), match.types
    spheres = SphereModel(
        np.empty((len(model), 4, 3)),
        np.zeros(len(model), np.int8),
        np.column_stack([types.heavy_sphere, types.hydrogen_sphere]),
        np.column_stack([altloc, altloc]),
        match.is_primary,
        model.effective_occupancy,
        graph.occupied_atoms,
        graph.neighbor_start,
        graph.neighbors,
    )
    spheres.xyz[:, 0] = model.xyz
    hybridization = types.hybridization.copy()
    hybridization[graph.metal_bonds[:, 1]] = Hybridization.NO_HYDROGENS
    group, frames = np.zeros(len(model), np.int8), np.full((len(model), 4), -1, np.int32)
    _place_hydrogens(spheres, hybridization, types.degree, types.hydrogen_count, group, frames)
    overlap = np.zeros(len(model))
    environment = allocate_environment(spheres, graph.cells)
    _rotate_hydrogens(spheres, graph.cells, environment, group, frames, overlap)
    _choose_tautomers(spheres, np.flatnonzero(_POSITION_COUNT[group] == 1), graph, overlap)
    return spheres


@lru_cache(4096)
def get_hydrogen_name(component: ChemicalComponent, atom: int, hydrogen: int) -> str:
    """Return the dictionary's name for the hydrogen of `atom` at position 1, 2 or 3."""
    names, neighbors = component.hydrogen_names[atom], component.neighbors[atom]
    is_reversed = component.atom_names[atom] == "ND2"  # asparagine's first is trans to CB
    if len(names) == len(neighbors) == 2:
        first, second = (np.array(component.hydrogen_xyz[name]) for name in names)
        normal = np.cross(*(component.ideal_xyz[list(neighbors)] - component.ideal_xyz[atom]))
        is_reversed = (first - second) @ normal > 0
    if hydrogen > len(names):  # an amine that the dictionary has in its neutral form
        return f"H{component.atom_names[atom][1:]}{hydrogen}"
    return names[-hydrogen if is_reversed else hydrogen - 1]


def _choose_tautomers(
    spheres: SphereModel, nitrogens: IntArray, graph: BondGraph, overlap: FloatArray
) -> None:
    """Of each histidine's two ring hydrogens, remove that with more overlap; in a tie, ND1's."""
    match = graph.match
    ring = match.model.residue_index[nitrogens] << 8 | spheres.conformer[nitrogens, 0]
    order = np.lexsort((match.template_atom[nitrogens], ring))
    is_pair = np.diff(ring[order]) == 0
    delta, epsilon = nitrogens[order[:-1][is_pair]], nitrogens[order[1:][is_pair]]
    spheres.hydrogen_count[np.where(overlap[delta] >= overlap[epsilon], delta, epsilon)] = 0


@njit(cache=True, error_model="numpy")
def _place_hydrogens(
    spheres: SphereModel,
    hybridization: IntArray,
    free_degree: IntArray,
    free_hydrogen_count: IntArray,
    group: IntArray,
    frames: IntArray,
) -> None:
    """Fill `group` and `frames` (the reference atom, then the neighbors), and place the hydrogens.

    A link replaces a missing neighbor first, then a hydrogen. An atom that lacks a neighbor gets
    no hydrogens. One that all conformers share follows the primary conformer of its neighbors.
    """
    conformer = spheres.conformer
    for atom in spheres.occupied_atoms:
        if not (hybridization[atom] and free_hydrogen_count[atom]):
            continue
        degree = 0
        for index in range(spheres.neighbor_start[atom], spheres.neighbor_start[atom + 1]):
            other = spheres.neighbors[index]
            if _follows_conformer(spheres, atom, other):
                degree += 1
                frames[atom, min(degree, 3)] = other
                conformer[atom, 1] = conformer[atom, 1] or conformer[other, 0]
        count = free_hydrogen_count[atom] + free_degree[atom] - degree
        if degree < free_degree[atom] or not (0 < degree <= 3 and 0 < count <= 3):
            continue
        frames[atom, 0] = bonded = frames[atom, 1]
        if degree == 1:
            frames[atom, 0] = -1
            for index in range(spheres.neighbor_start[bonded], spheres.neighbor_start[bonded + 1]):
                other = spheres.neighbors[index]
                if other != atom and _follows_conformer(spheres, atom, other):
                    frames[atom, 0] = other
                    break
        if frames[atom, 0] >= 0:
            group[atom] = _GROUP_INDEX[hybridization[atom], degree, count]
            spheres.hydrogen_count[atom] = _HYDROGEN_COUNT[group[atom]]
            _place_group(spheres.xyz, frames, atom, group[atom], float(0))


@njit(cache=True)
def _follows_conformer(spheres: SphereModel, atom: int, other: int) -> bool:
    """Whether `other` helps to place the hydrogens of `atom`."""
    label, other_label = spheres.conformer[atom, 1], spheres.conformer[other, 0]
    return bool(not other_label or (other_label == label if label else spheres.is_primary[other]))


@njit(cache=True, error_model="numpy")
def _rotate_hydrogens(
    spheres: SphereModel,
    cells: CellList,
    environment: Environment,
    group: IntArray,
    frames: IntArray,
    overlap: FloatArray,
) -> None:
    """Give each rotatable group its first position without a clash, or else that with the least.

    If a donor's heavy atom overlaps an acceptor, the position with a hydrogen nearest to that
    acceptor breaks the tie: the overlap is then a short hydrogen bond.
    """
    xyz = spheres.xyz
    for atom in range(len(xyz)):
        position_count, hydrogen_count = _POSITION_COUNT[group[atom]], spheres.hydrogen_count[atom]
        if not position_count:
            continue
        count = fill_environment(spheres, cells, environment, atom)
        limits = CLASH_DISTANCE[spheres.sphere_type[atom, 1]]
        acceptor = _find_overlapping_acceptor(spheres, environment, count, atom)
        least_overlap, least_gap, best_angle = math.inf, math.inf, 0.0
        for position in range(position_count):
            angle, excess = 2 * math.pi * position / (position_count * hydrogen_count), 0.0
            gap = math.inf
            _place_group(xyz, frames, atom, group[atom], angle)
            for hydrogen in range(1, hydrogen_count + 1):
                x, y, z = xyz[atom, hydrogen, 0], xyz[atom, hydrogen, 1], xyz[atom, hydrogen, 2]
                if acceptor >= 0:
                    gap = min(gap, compute_squared_distance(environment.xyz, acceptor, x, y, z))
                for index in range(count):
                    if environment.relation[index, 1] == 1:
                        limit = limits[environment.sphere_type[index]]
                        squared = compute_squared_distance(environment.xyz, index, x, y, z)
                        if squared < limit * limit:
                            excess = max(excess, limit - math.sqrt(squared))
            if excess < least_overlap or (excess == least_overlap and gap < least_gap):
                least_overlap, least_gap, best_angle = excess, gap, angle
            if excess == 0 and acceptor < 0:
                break
        _place_group(xyz, frames, atom, group[atom], best_angle)
        overlap[atom] = least_overlap


@njit(cache=True, error_model="numpy")
def _find_overlapping_acceptor(
    spheres: SphereModel, environment: Environment, count: int, atom: int
) -> int:
    """Return the nearest of `count` spheres that is an acceptor and overlaps the donor `atom`.

    Return -1 if there is none.
    """
    nearest, least_squared = -1, math.inf
    if IS_DONOR[spheres.sphere_type[atom, 1]]:
        x, y, z = spheres.xyz[atom, 0, 0], spheres.xyz[atom, 0, 1], spheres.xyz[atom, 0, 2]
        for index in range(count):
            other_type = environment.sphere_type[index]
            if IS_ACCEPTOR[other_type] and environment.relation[index, 0] == 1:
                limit = CLASH_DISTANCE[spheres.sphere_type[atom, 0], other_type]
                squared = compute_squared_distance(environment.xyz, index, x, y, z)
                if squared < min(limit * limit, least_squared):
                    nearest, least_squared = index, squared
    return nearest


@njit(cache=True, error_model="numpy")
def _place_group(xyz: FloatArray, frames: IntArray, atom: int, group: int, angle: float) -> None:
    """Write the hydrogens of `atom` into `xyz`, (atoms, 4, 3), rotated by `angle` radians."""
    x, y, z = xyz[atom, 0, 0], xyz[atom, 0, 1], xyz[atom, 0, 2]
    ux = uy = uz = 0.0
    for index in range(1, 4):
        other = frames[atom, index]
        if other >= 0:
            dx, dy, dz = normalize(x - xyz[other, 0, 0], y - xyz[other, 0, 1], z - xyz[other, 0, 2])
            ux, uy, uz = ux + dx, uy + dy, uz + dz
    anchor = frames[atom, 0]
    rx, ry, rz = xyz[anchor, 0, 0] - x, xyz[anchor, 0, 1] - y, xyz[anchor, 0, 2] - z
    u, v, w = build_axes(ux, uy, uz, rx, ry, rz)
    cosine, sine = (math.cos(angle), math.sin(angle)) if angle else (1.0, 0.0)
    for index in range(_HYDROGEN_COUNT[group]):
        a, b, c = _OFFSETS[group, index, 0], _OFFSETS[group, index, 1], _OFFSETS[group, index, 2]
        b, c = b * cosine - c * sine, b * sine + c * cosine
        for axis in range(3):
            xyz[atom, index + 1, axis] = (
                xyz[atom, 0, axis] + a * u[axis] + b * v[axis] + c * w[axis]
            )


@njit(cache=True, error_model="numpy")
def normalize(x: float, y: float, z: float) -> Vector:
    inverse = 1 / math.sqrt(x * x + y * y + z * z + 1e-12)
    return x * inverse, y * inverse, z * inverse


@njit(cache=True, error_model="numpy")
def build_axes(
    x: float, y: float, z: float, rx: float, ry: float, rz: float
) -> tuple[Vector, Vector, Vector]:
    """Return right-handed axes: the first along (x, y, z), the second towards (rx, ry, rz)."""
    x, y, z = normalize(x, y, z)
    along = x * rx + y * ry + z * rz
    rx, ry, rz = normalize(rx - along * x, ry - along * y, rz - along * z)
    return (x, y, z), (rx, ry, rz), (y * rz - z * ry, z * rx - x * rz, x * ry - y * rx)
