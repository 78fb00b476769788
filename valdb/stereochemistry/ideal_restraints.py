"""Restraints derived from the ideal coordinates of the CCD, which has no standard deviations."""

from collections import defaultdict
from functools import lru_cache
from itertools import combinations

import numpy as np

from valdb.formats.component_types import IS_METAL
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.components import CARBON, ChemicalComponent, Restraints, Targets

BOND_SIGMA, ANGLE_SIGMA = 0.02, 3.0  # Å, degrees
RING_ANGLE_SIGMA = 1.5  # degrees, between two bonds that lie in rings of up to six atoms
MIN_CHIRAL_VOLUME = 0.7  # Å³; a center with less is planar, as in wwPDB's reports
_MAX_IDEAL_PLANE_RMS = 0.02  # Å


def measure_lengths(xyz: FloatArray) -> FloatArray:
    """Return the distance in Å for each pair in `xyz`, (..., 2, 3)."""
    lengths: FloatArray = np.linalg.norm(xyz[..., 0, :] - xyz[..., 1, :], axis=-1)
    return lengths


def measure_angles(xyz: FloatArray) -> FloatArray:
    """Return the angle in degrees at the middle atom of each triple in `xyz`, (..., 3, 3)."""
    first, second = xyz[..., 0, :] - xyz[..., 1, :], xyz[..., 2, :] - xyz[..., 1, :]
    dot, first_square, second_square = (
        np.einsum("...i,...i", a, b) for a, b in ((first, second), (first, first), (second, second))
    )
    sine = np.sqrt(np.maximum(first_square * second_square - dot * dot, 0))
    angles: FloatArray = np.degrees(np.arctan2(sine, dot))
    return angles


def measure_chiral_volumes(xyz: FloatArray) -> FloatArray:
    """Return the signed volume in Å³ for each center and three neighbors in `xyz`, (..., 4, 3)."""
    with np.errstate(invalid="ignore"):
        volumes: FloatArray = np.linalg.det(xyz[..., 1:, :] - xyz[..., :1, :])
    return volumes


def measure_plane_rms(xyz: FloatArray) -> FloatArray:
    """Return the RMS distance in Å from the best plane for each group in `xyz`, (..., atoms, 3).

    A group with a NaN coordinate gives NaN.
    """
    is_complete = np.isfinite(xyz).all(axis=(-1, -2))
    complete, rms = xyz[is_complete], np.full(is_complete.shape, np.nan)
    centered = complete - complete.mean(axis=1, keepdims=True)
    variance = np.linalg.eigvalsh(centered.swapaxes(1, 2) @ centered)[:, 0] / xyz.shape[-2]
    rms[is_complete] = np.sqrt(np.maximum(variance, 0))
    return rms


@lru_cache(4096)
def derive_restraints(component: ChemicalComponent) -> Restraints:
    """Return the restraints of `component`: its dictionary's, or else from its ideal coordinates.

    Metals are left out, because their ideal coordinates are unreliable.
    """
    if component.restraints:
        return component.restraints
    xyz = component.ideal_xyz
    is_usable = ~IS_METAL[component.element] & np.isfinite(xyz).all(axis=1)
    neighbors = [
        [other for other in others if is_usable[other] and is_usable[atom]]
        for atom, others in enumerate(component.neighbors)
    ]
    bonds = component.bonds[is_usable[component.bonds].all(axis=1)]
    angles = np.array(
        [(a, vertex, b) for vertex, ends in enumerate(neighbors) for a, b in combinations(ends, 2)],
        int,
    ).reshape(-1, 3)
    is_ring_angle = [
        _is_in_small_ring(neighbors, vertex, a) and _is_in_small_ring(neighbors, vertex, b)
        for a, vertex, b in angles.tolist()
    ]
    angle_sigmas = np.where(is_ring_angle, RING_ANGLE_SIGMA, ANGLE_SIGMA)
    return Restraints(
        _build_targets(component, bonds, measure_lengths(xyz[bonds]), BOND_SIGMA),
        _build_targets(component, angles, measure_angles(xyz[angles]), angle_sigmas),
        _find_chiral_centers(component, neighbors),
        _find_planes(component, neighbors),
    )


def _build_targets(
    component: ChemicalComponent, atoms: IntArray, values: FloatArray, sigma: float | FloatArray
) -> Targets:
    """Average `values` over terminal atoms that resonance makes equivalent, as in a carboxylate."""
    elements = component.element.tolist()
    labels = [
        (others[0], elements[atom]) if len(others) == 1 and elements[atom] != CARBON else (atom, 0)
        for atom, others in enumerate(component.neighbors)
    ]
    groups = defaultdict(list)
    for index, row in enumerate(atoms.tolist()):
        key = tuple(labels[atom] for atom in row)
        groups[min(key, key[::-1])].append(index)
    for indices in groups.values():
        if len(indices) > 1:
            values[indices] = values[indices].mean()
    return Targets(atoms, values, np.full(len(values), sigma))


def _find_chiral_centers(component: ChemicalComponent, neighbors: list[list[int]]) -> IntArray:
    """Only carbon: the CCD also flags phosphorus whose oxygens are interchangeable."""
    centers = np.array(
        [
            (atom, *sorted(neighbors[atom], key=component.is_leaving.__getitem__)[:3])
            for atom in np.flatnonzero(component.is_stereocenter & (component.element == CARBON))
            if len(neighbors[atom]) >= 3
        ],
        int,
    ).reshape(-1, 4)
    volumes = measure_chiral_volumes(component.ideal_xyz[centers])
    centers[volumes < 0] = centers[volumes < 0][:, [0, 2, 1, 3]]
    return np.compress(np.abs(volumes) >= MIN_CHIRAL_VOLUME, centers, axis=0)


def _find_planes(
    component: ChemicalComponent, neighbors: list[list[int]]
) -> tuple[tuple[int, ...], ...]:
    """One for each double or aromatic bond of a carbon: its two atoms and their neighbors."""
    bonds = component.bonds
    is_rigid = (component.bond_order == 2) | component.is_aromatic[bonds].all(axis=1)
    is_rigid &= (component.element[bonds] == CARBON).any(axis=1)
    groups = {
        tuple(sorted({a, b, *neighbors[a], *neighbors[b]})) for a, b in bonds[is_rigid].tolist()
    }
    rotatable = [set(bond) for bond in bonds[is_rigid & (component.bond_order == 1)].tolist()]
    biaryl_groups = {
        tuple(sorted({*neighbors[a], *neighbors[b]}))
        for a, b in map(tuple, rotatable)
        if not _is_in_small_ring(neighbors, a, b)
    }
    return tuple(
        group
        for group in sorted(groups - biaryl_groups)
        if len(group) > 3
        and measure_plane_rms(component.ideal_xyz[list(group)]) < _MAX_IDEAL_PLANE_RMS
    )


def _is_in_small_ring(neighbors: list[list[int]], first: int, second: int) -> bool:
    """Whether the bond from `first` to `second` lies in a ring of at most six atoms."""
    reached = set(neighbors[first]) - {second}
    for _ in range(4):
        reached |= {other for atom in reached for other in neighbors[atom]} - {first}
    return second in reached
