"""The search for the χ angles with which a side chain fits its density best."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from valdb.density.conformers import Obstacles, RelativeDensity, rotate_torsions
from valdb.stereochemistry.contour_lookup import lookup_percentiles
from valdb.stereochemistry.contours import Contours
from valdb.stereochemistry.torsions import TORSION_CLASSES, Torsions
from valdb.structure.amino_acids import GAMMA, HAS_ATOM, IS_POLAR
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import CHI_SLOTS, MAX_CHI_COUNT
from valdb.structure.structure import Structure, get_slot_coordinates

# By the number of χ angles: the spacing of the seeds in degrees, and their minimum percentile.
_SEED_LATTICES = {1: (30, 0.01), 2: (20, 0.05), 3: (60, 0.003), 4: (60, 0.003)}
_REFINED_SEED_COUNT = 3
_REFINEMENT_STEPS = (20.0, 12.0, 12.0, 6.0)  # degrees
# Each angle alone, and the two crankshaft motions that keep the tip of a long side chain in place.
_MOVES = np.vstack([np.eye(MAX_CHI_COUNT), [(1, 0, -1, 0), (0, 1, 0, -1)]])
_MOVES = np.vstack([np.zeros(MAX_CHI_COUNT), _MOVES, -_MOVES])
_MOVE_CHI_COUNT = np.where(_MOVES != 0, np.arange(MAX_CHI_COUNT) + 1, 0).max(axis=1)

_ATOM_COUNT = HAS_ATOM[:, GAMMA:].sum(axis=1)

# The objective is in units of the mean relative density.
_PRIOR_WEIGHT = 0.03  # per unit of ln(percentile)
_MIN_PRIOR_PERCENTILE = 0.001
_CLASH_WEIGHT, _WATER_CLASH_WEIGHT = 0.3, 0.02  # per Å of overlap
_MAX_RELATIVE_DENSITY = 1.0  # more is another group's density, such as a metal's
_FULL_OVERLAP = 0.8  # Å of overlap from which an atom has no density of its own
_MIN_SHAPE_CHANGE = 1.0  # Å from some atom of another rotamer to every atom of the modelled one
_MIN_CHI_CHANGE = 40.0  # degrees


class Conformers(NamedTuple):
    """Side-chain conformations, one per row."""

    position: IntArray
    chi: FloatArray  # (n, 4), degrees; NaN beyond the residue's angles
    xyz: FloatArray  # (n, slots from GAMMA, 3); NaN where the type has no atom
    density_terms: FloatArray  # (n, slots from GAMMA): relative density over the atom count
    percentile: FloatArray  # on the rotamer contours
    overlap: FloatArray  # Å, summed over the atoms
    water_overlap: FloatArray

    @property
    def density(self) -> FloatArray:
        """The mean relative density of the atoms."""
        return _sum_rows(self.density_terms)

    @property
    def objective(self) -> FloatArray:
        prior = _PRIOR_WEIGHT * np.log(self.percentile.clip(_MIN_PRIOR_PERCENTILE))
        penalty = _CLASH_WEIGHT * self.overlap + _WATER_CLASH_WEIGHT * self.water_overlap
        objective: FloatArray = np.nan_to_num(self.density + prior - penalty, nan=-np.inf)
        return objective

    def select(self, rows: IntArray | BoolArray) -> "Conformers":
        return Conformers._make(field[rows] for field in self)


class RotamerSearch:
    """Conformers are built from the model's own bond lengths and angles."""

    def __init__(
        self,
        structure: Structure,
        torsions: Torsions,
        contours: Contours,
        density: RelativeDensity,
        obstacles: Obstacles,
    ) -> None:
        self._types, self._xyz = structure.residue_type, get_slot_coordinates(structure)
        self._torsions, self._contours = torsions, contours
        self._density, self._obstacles = density, obstacles

    def evaluate(self, positions: IntArray, chi: FloatArray) -> Conformers:
        """Return the scored conformers of the residues `positions` with the angles `chi`."""
        return self._add_overlaps(self._build(positions, chi))

    def find_alternatives(self, current: Conformers, min_gain: float) -> Conformers:
        """Return the best other rotamer of each of `current`, the side chains as modelled.

        Omit a residue if no seed raises the objective by `min_gain`, or its own rotamer is best.
        """
        classes = self._torsions.torsion_class[current.position].tolist()
        seed_angles = [_list_seeds(self._contours, torsion_class) for torsion_class in classes]
        owner = np.repeat(np.arange(len(classes)), list(map(len, seed_angles)))
        seeds = self._build(current.position[owner], np.vstack([current.chi[:0], *seed_angles]))
        required = current.objective[owner] + min_gain
        is_promising = seeds.objective > required
        seeds = self._add_overlaps(seeds.select(is_promising))
        seeds = seeds.select(seeds.objective > required[is_promising])
        seeds = seeds.select(_find_best_rows(seeds, _REFINED_SEED_COUNT))
        contested = current.select(np.isin(current.position, seeds.position))
        starts = Conformers._make(map(np.concatenate, zip(contested, seeds, strict=True)))
        refined = self._refine(starts)
        best = refined.select(_find_best_rows(refined, 1))
        return best.select(_mask_other_rotamers(best, contested))

    def _build(self, positions: IntArray, chi: FloatArray) -> Conformers:
        """Return the conformers, without their overlaps."""
        types, (classes, angles) = self._types[positions], self._torsions
        chi = np.where(np.isnan(angles[positions]), np.nan, chi)
        xyz = rotate_torsions(self._xyz[positions], CHI_SLOTS[types], chi - angles[positions])
        xyz, has_atom = xyz[:, GAMMA:], HAS_ATOM[types, GAMMA:]
        values = np.minimum(self._density.evaluate(positions, xyz), _MAX_RELATIVE_DENSITY)
        terms = np.where(has_atom, values, 0) / _ATOM_COUNT[types, None]
        percentile = lookup_percentiles(self._contours, Torsions(classes[positions], chi))
        return Conformers(positions, chi, xyz, terms, percentile, *np.zeros((2, len(chi))))

    def _add_overlaps(self, conformers: Conformers) -> Conformers:
        positions = conformers.position
        is_polar = IS_POLAR[self._types[positions], GAMMA:]
        overlaps = self._obstacles.measure_overlaps(positions, positions, conformers.xyz, is_polar)
        # The density at a clashing atom is the other atom's.
        terms = conformers.density_terms
        own_fraction = (1 - overlaps.solute / _FULL_OVERLAP).clip(0)
        return conformers._replace(
            density_terms=np.minimum(terms, terms * own_fraction),
            overlap=_sum_rows(overlaps.solute),
            water_overlap=_sum_rows(overlaps.water),
        )

    def _refine(self, conformers: Conformers) -> Conformers:
        """Return `conformers` after a pattern search over their angles."""
        chi_count = np.isfinite(conformers.chi).sum(axis=1)
        row, move = np.nonzero(chi_count[:, None] >= _MOVE_CHI_COUNT)
        for step in _REFINEMENT_STEPS:
            chi = _wrap_degrees(conformers.chi[row] + step * _MOVES[move])
            trials = self._build(conformers.position[row], chi)
            # Overlaps are the costly term, and can only lower the objective.
            is_promising = (trials.objective >= conformers.objective[row]) | (move == 0)
            trials = self._add_overlaps(trials.select(is_promising))
            conformers = trials.select(_find_best_rows(trials, 1, row[is_promising]))
        return conformers


@lru_cache(64)
def _list_seeds(contours: Contours, torsion_class: int) -> FloatArray:
    """Return (seeds, 4): the points of a lattice of χ angles that `contours` allow."""
    periods = TORSION_CLASSES[torsion_class].periods
    step, min_percentile = _SEED_LATTICES[len(periods)]
    padding = [[np.nan]] * (MAX_CHI_COUNT - len(periods))
    chi = np.array(list(product(*(range(0, period, step) for period in periods), *padding)), float)
    percentile = lookup_percentiles(contours, Torsions(np.full(len(chi), torsion_class), chi))
    return _wrap_degrees(chi[percentile >= min_percentile])


def _find_best_rows(conformers: Conformers, count: int, group: IntArray | None = None) -> IntArray:
    """Return the `count` best rows of each `group`, by default each position, sorted by group."""
    group = conformers.position if group is None else group
    order = np.lexsort([-conformers.objective, group])
    rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return order[rank < count]


def _mask_other_rotamers(conformers: Conformers, modelled: Conformers) -> BoolArray:
    """Return whether each of `conformers` differs from the same row of `modelled`.

    A flip of a symmetric or nearly symmetric group changes an angle, but not the shape.
    """
    distances = np.linalg.norm(conformers.xyz[:, :, None] - modelled.xyz[:, None], axis=3)
    has_new_shape = (np.fmin.reduce(distances, axis=2) > _MIN_SHAPE_CHANGE).any(axis=1)
    has_new_angle = (abs(_wrap_degrees(conformers.chi - modelled.chi)) > _MIN_CHI_CHANGE).any(
        axis=1
    )
    is_other: BoolArray = has_new_shape & has_new_angle
    return is_other


def _sum_rows(values: FloatArray) -> FloatArray:
    sums: FloatArray = np.einsum("ij->i", values)  # several times faster than `sum` on short rows
    return sums


def _wrap_degrees(angles: FloatArray) -> FloatArray:
    wrapped: FloatArray = angles - 360 * np.rint(angles / 360)
    return wrapped
