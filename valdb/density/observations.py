"""Turn the reflections of a file into unique amplitudes, in resolution shells."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import pbdv

from valdb.density.crystal import ComplexArray, Crystal
from valdb.errors import DensityError
from valdb.formats.reflections import Reflections
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

MIN_REFLECTIONS = 50
_MIN_SIGNAL_TO_NOISE = -4.0  # French & Wilson (1978) reject a more negative intensity
# Up to this fraction of the reflections are outliers if a gap of this ratio in d precedes them.
_MAX_OUTLIER_FRACTION, _MAX_RESOLUTION_GAP = 0.01, 1.1
_MAX_AMPLITUDE_RATIO = 30.0  # to the 99th percentile; more is a missing-value code or corruption
_SHELL_GROWTH, _MAX_SHELL_FRACTION = 1.5, 1 / 20
_POSTERIOR_ARGUMENTS = np.linspace(-20, 20, 401)


class Shells(NamedTuple):
    """Consecutive ranges of reflections that are sorted by resolution."""

    starts: IntArray
    counts: IntArray
    s_squared: FloatArray  # (reflections,)

    @classmethod
    def divide(cls, s_squared: FloatArray, min_count: int) -> Self:
        """Return shells of `min_count` reflections at low resolution, and more further out."""
        total, starts, count = len(s_squared), [0], float(min_count)
        while starts[-1] + 2 * count <= total:
            starts.append(starts[-1] + int(count))
            count = min(count * _SHELL_GROWTH, max(total * _MAX_SHELL_FRACTION, 2 * min_count))
        return cls(np.array(starts), np.diff(starts, append=total), s_squared)

    def average(self, values: FloatArray) -> FloatArray:
        """Return (..., shells): the mean of `values`, (..., reflections), in each shell."""
        means: FloatArray = np.add.reduceat(values, self.starts, axis=-1) / self.counts
        return means

    def interpolate(self, shell_values: FloatArray, s_squared: FloatArray) -> FloatArray:
        """Return `shell_values` at each of `s_squared`, linear between the shells' centres."""
        return np.interp(s_squared, self.average(self.s_squared), shell_values)

    def smooth(self, values: FloatArray) -> FloatArray:
        """Return the mean of `values` at the resolution of each reflection."""
        return self.interpolate(self.average(values), self.s_squared)


class Observations(NamedTuple):
    """Unique reflections, from low to high resolution."""

    hkl: IntArray
    s_squared: FloatArray  # 1/d²
    amplitudes: FloatArray
    is_free: BoolArray
    is_centric: BoolArray
    epsilon: IntArray  # the factor by which symmetry raises the expected intensity
    map_coefficients: ComplexArray | None  # only if the file has nothing else

    @property
    def resolution(self) -> float:
        return float(self.s_squared[-1] ** -0.5)


def prepare_observations(reflections: Reflections, crystal: Crystal) -> Observations:
    """Merge the equivalent `reflections`, drop the absent ones, and convert any intensities."""
    operations, all_hkl = crystal.group.operations(), reflections.hkl
    is_usable = ~operations.systematic_absences(all_hkl) & _mask_plausible_values(reflections)
    if reflections.kind == "intensities":
        min_values = _MIN_SIGNAL_TO_NOISE * np.nan_to_num(reflections.sigmas).clip(0)
        is_usable &= reflections.values > min_values
    rows = np.flatnonzero(is_usable)
    _, first, merged, counts = np.unique(
        _compute_unique_keys(crystal, all_hkl[rows]), True, True, True
    )
    if len(first) < MIN_REFLECTIONS:
        raise DensityError(
            f"{','.join(reflections.labels)} has {len(first)} reflections; at least "
            f"{MIN_REFLECTIONS} are needed. Give the complete data set."
        )
    s_squared = crystal.compute_s_squared(all_hkl[rows[first]])
    order = np.argsort(s_squared)
    order = order[: _count_contiguous_reflections(s_squared[order])]
    unique_rows, s_squared = rows[first[order]], s_squared[order]
    hkl = all_hkl[unique_rows]
    is_centric = operations.centric_flag_array(hkl)
    epsilon = operations.epsilon_factor_without_centering_array(hkl)

    def merge(values: FloatArray) -> FloatArray:
        means: FloatArray = (np.bincount(merged, values[rows]) / counts)[order]
        return means

    coefficients = None
    if reflections.kind == "map coefficients":
        coefficients = reflections.values[unique_rows].astype(complex)
        amplitudes = np.abs(coefficients)
    elif reflections.kind == "amplitudes":
        amplitudes = merge(reflections.values)
    else:
        intensities = merge(reflections.values)
        sigmas = np.sqrt(merge(reflections.sigmas**2) / counts[order])
        expected = epsilon * Shells.divide(s_squared, MIN_REFLECTIONS).smooth(intensities / epsilon)
        amplitudes = convert_intensities(intensities, sigmas, expected, is_centric)
    is_free = reflections.is_free[unique_rows]
    return Observations(hkl, s_squared, amplitudes, is_free, is_centric, epsilon, coefficients)


def _mask_plausible_values(reflections: Reflections) -> BoolArray:
    amplitudes = np.abs(reflections.values) ** (0.5 if reflections.kind == "intensities" else 1)
    limit = _MAX_AMPLITUDE_RATIO * np.quantile(amplitudes, 0.99) if len(amplitudes) else 0
    is_plausible: BoolArray = amplitudes <= limit
    return is_plausible


def _count_contiguous_reflections(s_squared: FloatArray) -> int:
    """Return how many of the sorted `s_squared` precede the outliers that corrupt indices cause."""
    start = int(len(s_squared) * (1 - _MAX_OUTLIER_FRACTION))
    is_outlier = s_squared[start:] > _MAX_RESOLUTION_GAP**2 * s_squared[start - 1 : -1]
    return start + int(np.append(is_outlier, True).argmax())


def convert_intensities(
    intensities: FloatArray, sigmas: FloatArray, expected: FloatArray, is_centric: BoolArray
) -> FloatArray:
    """Return the posterior mean amplitudes, given the `expected` intensity (French & Wilson 1978).

    An intensity without a positive σ is taken as exact.
    """
    sigmas = np.where(sigmas > 0, sigmas, 1e-6 * np.abs(intensities).mean())
    expected = np.maximum(expected, sigmas / 20)  # a shell of noise may have a negative mean
    argument = intensities / sigmas - sigmas / (expected * (1 + is_centric))
    acentric, centric = (
        np.interp(argument, _POSTERIOR_ARGUMENTS, row) for row in _tabulate_means()
    )
    tabulated = np.where(is_centric, centric, acentric)
    is_strong = argument > _POSTERIOR_ARGUMENTS[-1]
    amplitudes: FloatArray = np.where(is_strong, np.sqrt(np.abs(argument)), tabulated)
    return amplitudes * np.sqrt(sigmas)


@cache
def _tabulate_means() -> FloatArray:
    """Return ⟨F⟩/√σ at `_POSTERIOR_ARGUMENTS`, for acentric and for centric reflections."""
    half, one, three_halves = (pbdv(-order, -_POSTERIOR_ARGUMENTS)[0] for order in (0.5, 1, 1.5))
    return np.array([math.gamma(1.5) * three_halves / one, one / (math.gamma(0.5) * half)])


def _compute_unique_keys(crystal: Crystal, hkl: IntArray) -> IntArray:
    """Return an integer for each of `hkl` that is equal for symmetry and Friedel mates."""
    rotations = np.rint(crystal.operations[..., :3]).astype(np.int64)
    packing = np.unique(rotations @ [1 << 40, 1 << 20, 1], axis=0)
    keys: IntArray = np.abs(packing @ hkl.T).max(axis=0)
    return keys
