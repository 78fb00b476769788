"""ASN, GLN and HIS side chains that fit better when rotated by 180°, after Word et al. (1999).

Density cannot tell their N from O or C. Each atom of the group is scored in both identities, as in
Reduce: the volume of its hydrogen bonds counts for it, and that of its other overlaps against it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from valdb.runtime.jit import njit
from valdb.stereochemistry.atom_types import (
    HYDROGEN_BOND_OVERLAP,
    IS_ACCEPTOR,
    IS_DONOR,
    RADIUS,
    SPHERES,
    Sphere,
)
from valdb.stereochemistry.bond_graph import BondGraph, gather_atom_values
from valdb.stereochemistry.spheres import (
    Environment,
    SphereModel,
    allocate_environment,
    compute_squared_distance,
    fill_environment,
)
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.components import ChemicalComponent
from valdb.structure.geometry import normalize_vectors
from valdb.structure.neighbors import CellList, find_close_pairs

MIN_FLIP_GAIN = 0.75  # Reduce's penalty for a flip is 0.5; this agrees better with wwPDB's reports
_MAX_COUPLED_DISTANCE = 3.5  # Å between two groups whose scores depend on each other
_HYDROGEN_BOND_WEIGHT, _CLASH_WEIGHT = 4.0, 10.0
_CHARGED_RING_PENALTY = 0.05
_OH_LENGTH, _NH_LENGTH, _CH_LENGTH, _POLAR_HYDROGEN_RADIUS = 0.95, 0.86, 0.93, 1.05  # Å

_IS_WATER = np.array([sphere.is_water for sphere in SPHERES])
_IS_ROTATABLE = np.array([sphere.is_rotatable for sphere in SPHERES])
_OXYGEN, _NITROGEN, _RING_NITROGEN, _RING_CARBON, _POLAR_HYDROGEN, _RING_HYDROGEN = map(
    SPHERES.index,
    (
        Sphere(1.40, is_acceptor=True),
        Sphere(1.55),
        Sphere(1.55, is_acceptor=True),
        Sphere(1.75),
        Sphere(1.05, is_donor=True),
        Sphere(1.05),
    ),
)
_RING = ("CG", "ND1", "CE1", "NE2", "CD2")
_GROUP_ATOMS = {"ASN": ("CG", "OD1", "ND2"), "GLN": ("CD", "OE1", "NE2"), "HIS": _RING}
_AMIDE_SIZE = 3


class Flips(NamedTuple):
    """One row for each side chain that should be flipped."""

    atoms: IntArray  # (flips, 2) two atoms that change places
    gain: FloatArray  # in Reduce's score


def find_flips(graph: BondGraph, spheres: SphereModel) -> Flips:
    """Test each complete, unlinked ASN, GLN and HIS side chain that has a single conformer."""
    scorer = _Scorer(graph, spheres)
    amides, rings = _tabulate_groups(graph)
    atoms = np.vstack([amides[:, 1:], rings[:, [1, 4]]])
    amide_scores = scorer.score_amides(np.vstack([amides, amides[:, [0, 2, 1]]]))
    ring_scores = scorer.score_rings(np.vstack([rings, rings[:, [0, 4, 3, 2, 1]]]))
    original, flipped = np.hstack([amide_scores.reshape(2, -1), ring_scores.reshape(2, -1)])
    gain = flipped - original
    return _drop_coupled_flips(
        graph, Flips(atoms[gain > MIN_FLIP_GAIN], gain[gain > MIN_FLIP_GAIN])
    )


def _drop_coupled_flips(graph: BondGraph, flips: Flips) -> Flips:
    """Of two `flips` in contact, keep the larger gain: both would restore the bad contact."""
    model = graph.match.model
    residue_gain = np.zeros(len(model.residue_type))
    residue_gain[model.residue_index[flips.atoms[:, 0]]] = flips.gain
    is_flippable = gather_atom_values(graph.match, _get_group_columns, -1) >= 0
    atom_gain = residue_gain[model.residue_index] * is_flippable
    xyz = model.xyz[flips.atoms.ravel()]
    query, found = find_close_pairs(xyz, graph.cells, _MAX_COUPLED_DISTANCE)
    row = query // 2
    dropped = row[atom_gain[graph.occupied_atoms[found]] > flips.gain[row]]
    return Flips(np.delete(flips.atoms, dropped, axis=0), np.delete(flips.gain, dropped))


@lru_cache(4096)
def _get_group_columns(component: ChemicalComponent) -> IntArray:
    """Return each atom's column in a table of an amide's atoms followed by a ring's, or -1."""
    names = _GROUP_ATOMS.get(component.name, ())
    offset = _AMIDE_SIZE if names == _RING else 0
    return np.array(
        [offset + names.index(name) if name in names else -1 for name in component.atom_names], int
    )


def _tabulate_groups(graph: BondGraph) -> tuple[IntArray, IntArray]:
    """Return the (amides, 3) and the (rings, 5) indices into the model."""
    model = graph.match.model
    column = gather_atom_values(graph.match, _get_group_columns, -1)
    column[graph.links] = column[graph.ambiguous_links] = column[graph.metal_bonds] = -1
    atoms = graph.occupied_atoms[column[graph.occupied_atoms] >= 0]
    atoms = atoms[model.altloc[atoms] == b""]
    residues, row = np.unique(model.residue_index[atoms], return_inverse=True)
    table = np.full((len(residues), _AMIDE_SIZE + len(_RING)), -1)
    table[row, column[atoms]] = atoms
    amides, rings = table[:, :_AMIDE_SIZE], table[:, _AMIDE_SIZE:]
    return amides[(amides >= 0).all(axis=1)], rings[(rings >= 0).all(axis=1)]


class _Scorer:
    def __init__(self, graph: BondGraph, spheres: SphereModel) -> None:
        self.xyz = graph.match.model.xyz
        self.arguments = spheres, graph.cells, allocate_environment(spheres, graph.cells)

    def score_amides(self, groups: IntArray) -> FloatArray:
        """Return the score of each row of `groups`, taken as a carbon, an oxygen and a nitrogen."""
        carbon, oxygen, nitrogen = np.swapaxes(self.xyz[groups], 0, 1)
        axis = normalize_vectors(nitrogen - carbon)
        bond = oxygen - carbon
        across = normalize_vectors(axis * (axis * bond).sum(axis=1, keepdims=True) - bond)
        hydrogens = [
            nitrogen + _NH_LENGTH * (axis + side * math.sqrt(3) * across) / 2 for side in (-1, 1)
        ]
        positions = np.stack([nitrogen, *hydrogens], axis=1)
        scores: FloatArray = self._score(groups[:, 1], oxygen[:, None], [_OXYGEN]).sum(axis=1)
        types = [_NITROGEN, _POLAR_HYDROGEN, _POLAR_HYDROGEN]
        scores += self._score(groups[:, 2], positions, types).sum(axis=1)
        return scores

    def score_rings(self, rings: IntArray) -> FloatArray:
        """Return the score of the best protonation state of each row of `rings`, taken as _RING."""
        xyz = self.xyz[rings]
        before, after = (normalize_vectors(xyz - np.roll(xyz, step, axis=1)) for step in (-1, 1))
        outward = normalize_vectors(before + after)
        scores = np.zeros(len(rings))
        for index in (2, 4):
            positions = np.stack([xyz[:, index], xyz[:, index] + _CH_LENGTH * outward[:, index]], 1)
            scores += self._score(rings[:, index], positions, [_RING_CARBON, _RING_HYDROGEN]).sum(1)
        states = []
        for index in (1, 3):
            nitrogen = xyz[:, index]
            positions = np.stack([nitrogen, nitrogen, nitrogen + _NH_LENGTH * outward[:, index]], 1)
            terms = self._score(
                rings[:, index], positions, [_RING_NITROGEN, _NITROGEN, _POLAR_HYDROGEN]
            )
            states.append((terms[:, 0], terms[:, 1] + terms[:, 2]))
        (delta, delta_h), (epsilon, epsilon_h) = states
        choices = delta + epsilon_h, delta_h + epsilon, delta_h + epsilon_h - _CHARGED_RING_PENALTY
        best: FloatArray = scores + np.max(choices, axis=0)
        return best

    def _score(self, atoms: IntArray, positions: FloatArray, types: list[int]) -> FloatArray:
        scores = np.zeros(positions.shape[:2])
        _score_spheres(
            *self.arguments,
            np.ascontiguousarray(atoms),
            np.ascontiguousarray(positions),
            np.array(types),
            scores,
        )
        return scores


@njit(cache=True, error_model="numpy")
def _score_spheres(
    spheres: SphereModel,
    cells: CellList,
    environment: Environment,
    atoms: IntArray,
    positions: FloatArray,
    types: IntArray,
    scores: FloatArray,
) -> None:
    """Add to `scores`, (atoms, spheres), those of spheres of `types` at `positions` by `atoms`.

    A water or a rotatable group donates a hydrogen bond in any direction, and its hydrogens never
    clash.
    """
    for row in range(len(atoms)):
        count = fill_environment(spheres, cells, environment, atoms[row])
        for index in range(count):
            other, other_type = environment.sphere[index] // 4, environment.sphere_type[index]
            if _IS_ROTATABLE[other_type] or not spheres.is_primary[other]:
                continue
            is_mobile_donor = _IS_WATER[other_type] or (
                environment.sphere[index] % 4 == 0
                and spheres.hydrogen_count[other] > 0
                and _IS_ROTATABLE[spheres.sphere_type[other, 1]]
                and IS_DONOR[spheres.sphere_type[other, 1]]
            )
            for column in range(len(types)):
                own_type, radius = types[column], RADIUS[types[column]]
                if environment.relation[index, int(radius <= _POLAR_HYDROGEN_RADIUS)] != 1:
                    continue
                x, y, z = (
                    positions[row, column, 0],
                    positions[row, column, 1],
                    positions[row, column, 2],
                )
                distance = math.sqrt(compute_squared_distance(environment.xyz, index, x, y, z))
                is_bond = (IS_DONOR[own_type] and IS_ACCEPTOR[other_type]) or (
                    IS_ACCEPTOR[own_type] and IS_DONOR[other_type]
                )
                scores[row, column] += _score_overlap(radius, RADIUS[other_type], distance, is_bond)
                if is_mobile_donor and IS_ACCEPTOR[own_type]:
                    reach = max(
                        distance - _OH_LENGTH,
                        radius + _POLAR_HYDROGEN_RADIUS - HYDROGEN_BOND_OVERLAP,
                    )
                    scores[row, column] += _score_overlap(
                        radius, _POLAR_HYDROGEN_RADIUS, reach, IS_ACCEPTOR[own_type]
                    )


@njit(cache=True, error_model="numpy")
def _score_overlap(radius: float, other_radius: float, distance: float, is_bond: bool) -> float:
    """Return Reduce's sum over the dots of one sphere within another, in closed form."""
    depth = max(radius + other_radius - distance, 0.0)
    factor = math.pi * radius * other_radius / (2 * max(distance, 1.0))
    if not is_bond:
        return -_CLASH_WEIGHT * factor * depth**2
    excess = max(depth - HYDROGEN_BOND_OVERLAP, 0.0)
    return factor * (_HYDROGEN_BOND_WEIGHT * (depth - excess) ** 2 - _CLASH_WEIGHT * excess**2)
