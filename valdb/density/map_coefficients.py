"""The coefficients of σA-weighted maps (Read 1986)."""

from typing import NamedTuple

import numpy as np
from scipy.special import i0e, i1e

from valdb.density.crystal import ComplexArray
from valdb.density.observations import Observations, Shells
from valdb.density.scaling import ScaledModel
from valdb.structure.arrays import BoolArray, FloatArray

_MIN_SHELL_REFLECTIONS = 60
_MIN_FREE_REFLECTIONS = 200  # with fewer, σA is estimated from all reflections
_MAX_SIGMA_A_REFLECTIONS = 4000
_SIGMA_A_RANGE = (0.05, 0.99)
_ITERATION_COUNT = 12


class MapCoefficients(NamedTuple):
    """Structure factors for each observation, corrected for anisotropy."""

    observed: ComplexArray  # 2mFo-DFc
    calculated: ComplexArray  # Fc of the atoms alone
    difference: ComplexArray  # mFo-DFc


def compute_map_coefficients(observations: Observations, model: ScaledModel) -> MapCoefficients:
    """Return the weighted coefficients, from the observed amplitudes or else the file's map."""
    calculated = model.structure_factors / model.anisotropy
    atoms = model.atom_structure_factors / model.anisotropy
    shells = Shells.divide(observations.s_squared, _MIN_SHELL_REFLECTIONS)
    if observations.map_coefficients is not None:
        observed = observations.map_coefficients / model.anisotropy
        calculated *= shells.smooth((observed * calculated.conj()).real)
        calculated /= shells.smooth(np.abs(model.structure_factors / model.anisotropy) ** 2)
        difference: ComplexArray = observed - calculated
        difference /= 2  # as mFo-DFc is half of 2mFo-DFc minus DFc
        return MapCoefficients(observed, atoms, difference)

    # Each twin domain receives the fraction of an observed intensity that the model gives it.
    detwinned = calculated * observations.amplitudes / model.amplitudes
    observed_rms, calculated_rms = (
        np.sqrt(observations.epsilon * shells.smooth(np.abs(factors) ** 2 / observations.epsilon))
        for factors in (detwinned, calculated)
    )
    observed_e, calculated_e = np.abs(detwinned) / observed_rms, np.abs(calculated) / calculated_rms
    sigma_a = _estimate_sigma_a(observations, observed_e, calculated_e)
    weighted = detwinned * _compute_figure_of_merit(
        sigma_a, observed_e * calculated_e, observations.is_centric
    )
    calculated *= sigma_a * observed_rms / calculated_rms
    observed = np.where(observations.is_centric, weighted, 2 * weighted - calculated)
    return MapCoefficients(observed, atoms, weighted - calculated)


def _estimate_sigma_a(
    observations: Observations, observed_e: FloatArray, calculated_e: FloatArray
) -> FloatArray:
    """Return the maximum-likelihood σA at each observation, by expectation maximization.

    Refinement overfits the work set, so the free set is used if it is large enough.
    """
    rows = np.flatnonzero(observations.is_free)
    if len(rows) < _MIN_FREE_REFLECTIONS:
        rows = np.arange(len(observed_e))
    rows = rows[:: len(rows) // _MAX_SIGMA_A_REFLECTIONS + 1]
    shells = Shells.divide(observations.s_squared[rows], _MIN_SHELL_REFLECTIONS)
    is_centric = observations.is_centric[rows]
    weights = 2.0 - is_centric
    observed, calculated = (
        e[rows] / np.sqrt(shells.average(weights * e[rows] ** 2)).repeat(shells.counts)
        for e in (observed_e, calculated_e)
    )
    product = observed * calculated * shells.average(weights).repeat(shells.counts)
    sigma_a = np.clip(shells.average(weights * observed * calculated) ** 4, *_SIGMA_A_RANGE)
    for _ in range(_ITERATION_COUNT):
        merit = _compute_figure_of_merit(sigma_a.repeat(shells.counts), product, is_centric)
        sigma_a = shells.average(weights * merit * observed * calculated).clip(*_SIGMA_A_RANGE)
    return shells.interpolate(sigma_a, observations.s_squared)


def _compute_figure_of_merit(
    sigma_a: FloatArray, e_product: FloatArray, is_centric: BoolArray
) -> FloatArray:
    """Return m, the expected cosine of the phase error, from the product of both normalized |F|."""
    argument = sigma_a * e_product / (1 - sigma_a**2)
    return np.where(is_centric, np.tanh(argument), i1e(2 * argument) / i0e(2 * argument))
