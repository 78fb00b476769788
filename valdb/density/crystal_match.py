"""Decide whether reflections belong to a model's crystal, and whether that crystal is twinned."""

from dataclasses import replace
from typing import NamedTuple

import gemmi
import numpy as np
from scipy import fft
from scipy.optimize import nnls

from valdb.density.crystal import ComplexArray, Crystal
from valdb.density.observations import Observations, Shells
from valdb.density.scaling import ScaledModel
from valdb.density.structure_factors import ModelSpectra
from valdb.errors import DensityError
from valdb.formats.header import XRAY_METHOD
from valdb.formats.reflections import Reflections
from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.symmetry import find_crystal_symmetry, get_fractionalization

_MAX_EDGE_DIFFERENCE, _MAX_ANGLE_DIFFERENCE = 0.02, 2.0  # relative; degrees
_MAX_TWIN_OBLIQUITY = 2.0  # degrees

# Intensities are compared in this range in Å, where neither solvent nor small errors dominate.
_COMPARISON_RANGE = (6.0, 3.0)
_MIN_COMPARED_REFLECTIONS, _MAX_COMPARED_REFLECTIONS = 500, 4000
_MIN_SHELL_REFLECTIONS = 100
_MAX_NORMALIZED_INTENSITY = 8.0
_MIN_CORRELATION = 0.15
_MIN_STANDARD_ERRORS = 3.5
_MIN_TWIN_FRACTION = 0.08
# A misplaced model keeps the intensities of its separate copies, and correlates up to about 0.5.
_MIN_UNSUSPECTED_CORRELATION, _MIN_CORRELATION_GAIN = 0.65, 0.2
_SEARCH_SAMPLES_PER_RESOLUTION = 4
_MIN_EQUIVALENT_PEAK_FRACTION = 0.97

_OTHER_DATA_REMEDY = "Give the reflections that the model was refined against."


class TwinDomain(NamedTuple):
    operator: gemmi.Op
    fraction: float

    @property
    def law(self) -> str:
        return self.operator.as_hkl().triplet()

    def reindex(self, hkl: IntArray) -> IntArray:
        reindexed: IntArray = hkl @ (np.array(self.operator.rot) // gemmi.Op.DEN)
        return reindexed


UNTWINNED = (TwinDomain(gemmi.Op(), 1.0),)


def match_crystal(model: AtomicModel, reflections: Reflections) -> Crystal:
    """Return the crystal of `model`. Raise `DensityError` if `reflections` have another lattice.

    Amplitudes do not depend on screw axes, which merged data often lack, so only the point groups
    must agree. A file that states no cell or space group gets the model's.
    """
    if model.cell is None:
        raise DensityError("the model has no unit cell. Add its CRYST1 record or _cell category.")
    group = find_crystal_symmetry(model, XRAY_METHOD)
    if group is None:
        raise DensityError(
            "the model has no valid cell and space group. Correct its CRYST1 record, or its _cell "
            "and _symmetry categories."
        )
    cell = gemmi.UnitCell(*model.cell)
    data_cell, data_group = reflections.cell or cell, reflections.space_group or group
    description = (
        f"its cell and space group are {_format_cell(data_cell)} {data_group.hm}, and the "
        f"model's are {_format_cell(cell)} {group.hm}"
    )
    if not _is_same_cell(cell, data_cell):
        if _is_same_cell(_reduce_cell(cell, group), _reduce_cell(data_cell, data_group)):
            raise DensityError(
                f"another indexing of the model's lattice: {description}. Reindex the reflections."
            )
        raise DensityError(
            f"another crystal, with another cell: {description}. {_OTHER_DATA_REMEDY}"
        )
    needs_same_group = reflections.kind == "map coefficients"
    if not _is_same_point_group(group, data_group) or (
        needs_same_group and group.operations() != data_group.operations()
    ):
        raise DensityError(f"another space group: {description}. {_OTHER_DATA_REMEDY}")
    return Crystal(group, cell, get_fractionalization(model))


def match_intensities(
    observations: Observations,
    spectra: ModelSpectra,
    model: ScaledModel,
    data_group: gemmi.SpaceGroup,
) -> tuple[TwinDomain, ...]:
    """Return the crystal's twin domains, with the model's own first.

    Raise `DensityError` if the model's `spectra` explain `observations` in another indexing or at
    another origin, or not at all.
    """
    crystal, comparison = spectra.crystal, _Comparison.select(observations, model)
    laws = gemmi.find_twin_laws(crystal.cell, crystal.group, _MAX_TWIN_OBLIQUITY, False)
    domains = [TwinDomain(operator, 0) for operator in (gemmi.Op(), *laws)]
    factors = [spectra.get_atom_terms(d.reindex(comparison.hkl)).sum(axis=0) for d in domains]
    intensities = np.array([comparison.standardize(values) for values in factors])
    observed = comparison.standardize(comparison.observed)
    weights = nnls(intensities.T, observed)[0]
    noise_limit = _MIN_STANDARD_ERRORS / np.sqrt(len(observed))
    min_correlation = max(_MIN_CORRELATION, noise_limit)
    weights[1:] *= weights[1:] > max(noise_limit, _MIN_TWIN_FRACTION * weights.sum())
    if weights[0] < _MIN_TWIN_FRACTION * weights.sum() and weights.max() > min_correlation:
        law = domains[weights.argmax()].law
        raise DensityError(
            f"another indexing: the reflections match the model after reindexing as {law}. "
            "Reindex them, as with POINTLESS."
        )
    correlation = comparison.correlate(factors[0])
    if correlation < _MIN_UNSUSPECTED_CORRELATION:
        better_correlation = max(correlation, min_correlation) + max(
            _MIN_CORRELATION_GAIN, noise_limit
        )
        _reject_other_screw_axes(comparison, spectra, better_correlation)
        _reject_other_origin(comparison, spectra, better_correlation)
    if correlation < min_correlation:
        if data_group.operations() != crystal.group.operations():
            raise DensityError(
                f"another space group: it has {data_group.hm}, and does not match the model in "
                f"{crystal.group.hm}. {_OTHER_DATA_REMEDY}"
            )
        raise DensityError(
            f"another crystal: the cell is the model's, but the data do not match it (correlation "
            f"{correlation:.2f}). Give the model's own reflections, or undo any rotation of it."
        )
    if comparison.has_phases or not weights[1:].any():
        return UNTWINNED
    fractions = (weights / weights.sum()).tolist()
    return tuple(d._replace(fraction=f) for d, f in zip(domains, fractions, strict=True) if f)


class _Comparison(NamedTuple):
    """A sample of the observations at medium resolution."""

    hkl: IntArray
    epsilon: IntArray
    shells: Shells
    observed: ComplexArray
    has_phases: bool

    @classmethod
    def select(cls, observations: Observations, model: ScaledModel) -> "_Comparison":
        start, end = np.searchsorted(observations.s_squared, np.power(_COMPARISON_RANGE, -2))
        end = min(max(end, start + _MIN_COMPARED_REFLECTIONS), len(observations.hkl))
        start = min(start, end // 2)
        rows = slice(start, end, (end - start) // _MAX_COMPARED_REFLECTIONS + 1)
        coefficients = observations.map_coefficients
        observed = observations.amplitudes + 0j if coefficients is None else coefficients
        return cls(
            observations.hkl[rows],
            observations.epsilon[rows],
            Shells.divide(observations.s_squared[rows], _MIN_SHELL_REFLECTIONS),
            (observed / model.anisotropy)[rows],
            coefficients is not None,
        )

    def compute_rms(self, factors: ComplexArray) -> FloatArray:
        """Return the expected amplitude of each of `factors`."""
        return np.sqrt(self.epsilon * self.shells.smooth(np.abs(factors) ** 2 / self.epsilon))

    def standardize(self, factors: ComplexArray) -> FloatArray:
        """Return the normalized intensities of `factors`, with mean 0 and variance 1."""
        intensities = np.abs(factors / self.compute_rms(factors)) ** 2
        intensities = intensities.clip(max=_MAX_NORMALIZED_INTENSITY)
        scores: FloatArray = (intensities - intensities.mean()) / max(intensities.std(), 1e-6)
        return scores

    def correlate(self, factors: ComplexArray) -> float:
        """Return the correlation of the observations with the calculated `factors`."""
        if self.has_phases:
            scale = self.compute_rms(factors) * self.compute_rms(self.observed)
            return float(np.mean((factors * self.observed.conj()).real / scale))
        return float(np.mean(self.standardize(factors) * self.standardize(self.observed)))


def _reject_other_screw_axes(
    comparison: _Comparison, spectra: ModelSpectra, min_correlation: float
) -> None:
    """Raise `DensityError` if the model reaches `min_correlation` in a related space group."""
    crystal = spectra.crystal

    def correlate_in_group(group: gemmi.SpaceGroup) -> float:
        other = spectra._replace(crystal=replace(crystal, group=group))
        return comparison.correlate(other.get_atom_terms(comparison.hkl).sum(axis=0))

    related_groups = (
        g for g in gemmi.spacegroup_table_itb() if _is_same_point_group(g, crystal.group)
    )
    best_group = max(related_groups, key=correlate_in_group, default=crystal.group)
    if correlate_in_group(best_group) > min_correlation:
        raise DensityError(
            f"another space group: the data match the model in {best_group.hm}, not in its own "
            f"{crystal.group.hm}. Correct the model's space group."
        )


def _reject_other_origin(
    comparison: _Comparison, spectra: ModelSpectra, min_correlation: float
) -> None:
    """Raise `DensityError` if the model reaches `min_correlation` after a translation.

    The search is the translation function of Crowther & Blow (1967), or its phased form.
    """
    crystal = spectra.crystal
    if len(crystal.group.operations().sym_ops) == 1 and not comparison.has_phases:
        return  # amplitudes in P 1 are the same at every origin
    terms = spectra.get_atom_terms(comparison.hkl)
    terms /= comparison.compute_rms(terms.sum(axis=0))
    indices, _ = crystal.expand_reflections(comparison.hkl)
    if comparison.has_phases:
        frequencies = indices
        coefficients = (
            terms * comparison.observed.conj() / comparison.compute_rms(comparison.observed)
        )
    else:
        first, second = np.triu_indices(len(terms), 1)
        frequencies = indices[:, first] - indices[:, second]
        coefficients = (
            terms[first] * terms[second].conj() * comparison.standardize(comparison.observed)
        )
    spacing = comparison.shells.s_squared[-1] ** -0.5 / _SEARCH_SAMPLES_PER_RESOLUTION
    spectrum = crystal.create_grid(spacing).values.astype(np.complex64)
    np.add.at(
        spectrum.reshape(-1),
        np.ravel_multi_index(tuple(frequencies), spectrum.shape, "wrap"),
        coefficients,
    )
    scores = fft.ifftn(spectrum, overwrite_x=True).real
    # Most space groups have several equivalent origins: take the nearest.
    shifts = np.argwhere(scores >= _MIN_EQUIVALENT_PEAK_FRACTION * scores.max()) / scores.shape
    shifts -= shifts.round()
    shift = shifts[np.linalg.norm(shifts, axis=1).argmin()]
    moved = (terms * np.exp(2j * np.pi * np.tensordot(shift, indices, 1))).sum(axis=0)
    if comparison.correlate(moved) > min_correlation:
        vector = np.linalg.solve(crystal.to_fractional[:, :3], shift)
        components = ", ".join(f"{value:z.1f}" for value in vector)
        raise DensityError(
            "another origin: the data match the model after it is translated by "
            f"({components}) Å. Move the model to the crystal's frame."
        )


def _is_same_point_group(first: gemmi.SpaceGroup, second: gemmi.SpaceGroup) -> bool:
    return first.operations().derive_symmorphic() == second.operations().derive_symmorphic()


def _is_same_cell(first: gemmi.UnitCell, second: gemmi.UnitCell) -> bool:
    return first.is_similar(second, _MAX_EDGE_DIFFERENCE, _MAX_ANGLE_DIFFERENCE)


def _reduce_cell(cell: gemmi.UnitCell, group: gemmi.SpaceGroup) -> gemmi.UnitCell:
    """Return the Niggli cell, which is the same for every indexing of a lattice."""
    vector = gemmi.GruberVector(cell, group)
    vector.niggli_reduce()
    return vector.get_cell()


def _format_cell(cell: gemmi.UnitCell) -> str:
    return " ".join(f"{round(value, 1):g}" for value in cell.parameters)
