"""Scale calculated to observed amplitudes, with bulk solvent (after Afonine et al. 2013).

F_model = k_isotropic(s) · k_anisotropic(h) · (F_atoms + k_mask(s) · F_mask). The functions of s are
fitted in resolution shells. A twin's intensity is the sum over its domains.
"""

from typing import NamedTuple

import gemmi
import numpy as np

from valdb.density.crystal import ComplexArray, Crystal
from valdb.density.observations import Observations, Shells
from valdb.density.structure_factors import SOLVENT_RESOLUTION
from valdb.structure.arrays import FloatArray, IntArray

_MIN_SHELL_REFLECTIONS = 40
_TRIAL_SOLVENT_DENSITIES = np.linspace(0, 0.7, 29, dtype=np.float32)  # e/Å³; water has 0.33
_CYCLE_COUNT = 3
_MAX_LOG_STEP = 2.0


class ScaledModel(NamedTuple):
    """Calculated values for each observation, on the scale of the observed amplitudes."""

    amplitudes: FloatArray  # of all twin domains together
    structure_factors: ComplexArray  # of the first domain, as if it were the whole crystal
    atom_structure_factors: ComplexArray  # the same, without bulk solvent
    anisotropy: FloatArray  # the part of the scale that depends on direction; about 1


def scale_model(
    observations: Observations, crystal: Crystal, factors: ComplexArray, fractions: FloatArray
) -> ScaledModel:
    """Fit the scales to the work set of `observations`.

    `factors` is (domains, 2, reflections): the structure factors of the atoms and of the solvent
    mask in each twin domain. `fractions` is each domain's fraction of the volume.
    """
    atoms, solvent = factors[:, 0], factors[:, 1]
    # The intensity is a polynomial in k_mask with these coefficients.
    polynomial = fractions @ np.array(
        [np.abs(atoms) ** 2, 2 * (atoms * solvent.conj()).real, np.abs(solvent) ** 2]
    )
    s_squared, work = observations.s_squared, np.flatnonzero(~observations.is_free)
    observed, shells = (
        observations.amplitudes[work],
        Shells.divide(s_squared[work], _MIN_SHELL_REFLECTIONS),
    )
    terms = _compute_anisotropy_terms(crystal, observations.hkl)
    log_anisotropy, scale = np.zeros(len(s_squared)), np.ones(len(s_squared))
    for _ in range(_CYCLE_COUNT):
        k_mask = shells.interpolate(
            _fit_solvent_density(observed, polynomial[:, work] * scale[work] ** 2, shells),
            s_squared,
        )
        unscaled = _evaluate_amplitudes(polynomial, k_mask)
        scale *= _fit_isotropic_scale(observed, (scale * unscaled)[work], shells, s_squared)
        step = _fit_anisotropic_step(observed, (scale * unscaled)[work], terms[:, work]) @ terms
        step = step.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
        log_anisotropy += step
        scale *= np.exp(step)
    scale *= _fit_isotropic_scale(observed, (scale * unscaled)[work], shells, s_squared)
    log_anisotropy -= np.polyval(np.polyfit(s_squared, log_anisotropy, 1), s_squared)
    return ScaledModel(
        scale * unscaled,
        scale * (atoms[0] + k_mask * solvent[0]),
        scale * atoms[0],
        np.exp(log_anisotropy),
    )


def _evaluate_amplitudes(polynomial: FloatArray, k_mask: FloatArray) -> FloatArray:
    intensities = polynomial[0] + k_mask * (polynomial[1] + k_mask * polynomial[2])
    amplitudes: FloatArray = np.sqrt(np.abs(intensities))
    return amplitudes


def _fit_solvent_density(
    observed: FloatArray, polynomial: FloatArray, shells: Shells
) -> FloatArray:
    """Return the k_mask of each of `shells` that leaves the least squared residual."""
    densities = np.zeros(len(shells.starts))
    for shell, (start, count) in enumerate(zip(shells.starts, shells.counts, strict=True)):
        if shells.s_squared[start + count // 2] < SOLVENT_RESOLUTION**-2:
            rows = slice(start, start + count)
            trials = _evaluate_amplitudes(polynomial[:, rows], _TRIAL_SOLVENT_DENSITIES[:, None])
            agreement = trials @ observed[rows] / np.linalg.norm(trials, axis=1)
            densities[shell] = _TRIAL_SOLVENT_DENSITIES[agreement.argmax()]
    return densities


def _fit_isotropic_scale(
    observed: FloatArray, calculated: FloatArray, shells: Shells, s_squared: FloatArray
) -> FloatArray:
    """Return the least-squares scale of `calculated` in `shells`, at each of `s_squared`."""
    ratio = shells.average(observed * calculated) / shells.average(calculated**2)
    scale: FloatArray = np.exp(shells.interpolate(np.log(ratio), s_squared))
    return scale


def _compute_anisotropy_terms(crystal: Crystal, hkl: IntArray) -> FloatArray:
    """Return (terms, reflections): 1, and each quadratic form of `hkl` that has the symmetry."""
    indices = hkl.T / np.abs(hkl).max()
    products = indices[[0, 1, 2, 0, 0, 1]] * indices[[0, 1, 2, 1, 2, 2]]
    forms = np.array(gemmi.adp_symmetry_constraints(crystal.group)) * [1, 1, 1, 2, 2, 2]
    return np.vstack([np.ones(len(hkl)), forms @ products])


def _fit_anisotropic_step(
    observed: FloatArray, calculated: FloatArray, terms: FloatArray
) -> FloatArray:
    """Return one Gauss-Newton step for c in `observed` = `calculated` · exp(c · `terms`)."""
    jacobian = terms * calculated
    step: FloatArray = np.linalg.lstsq(jacobian @ jacobian.T, jacobian @ (observed - calculated))[0]
    return step
