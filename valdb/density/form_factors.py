"""Atomic form factors, as sums of few Gaussians.

Each form factor is divided by carbon's, which is restored after the Fourier transform. Carbon
is then one Gaussian, and nitrogen and oxygen are about three, in place of the tables' five.
"""

from functools import cache
from typing import Literal

import gemmi
import numpy as np

from valdb.structure.arrays import FloatArray, IntArray
from valdb.structure.components import CARBON, DEUTERIUM

Radiation = Literal["x-ray", "electron", "neutron"]

ELEMENTS = (*map(gemmi.Element, range(DEUTERIUM)), gemmi.Element("D"))

_RELATIVE_B_TERMS = np.array([0, 4, 12, 36, 108, 324])  # in units of the squared resolution
_MAX_RMS_ERROR = 0.005  # relative to the larger of the element's form factor and carbon's
_SAMPLE_COUNT = 40


def compute_carbon_form_factor(radiation: Radiation, s_squared: FloatArray) -> FloatArray:
    """Return the form factor of carbon at each of `s_squared`, which is 1/d²."""
    return _compute_form_factor(radiation, CARBON, s_squared)


def fit_relative_form_factors(
    radiation: Radiation, elements: IntArray, resolution: float
) -> tuple[FloatArray, FloatArray]:
    """Return a, (elements, terms), and b, (terms,), of f / f_carbon = Σ a exp(-b s²/4).

    The fit holds to `resolution` Å. A term that an element does not need has a = 0.
    """
    s_squared = np.linspace(0, 1 / resolution, _SAMPLE_COUNT) ** 2
    b_terms = _RELATIVE_B_TERMS * resolution**2
    basis = np.exp(-np.outer(s_squared, b_terms) / 4)
    carbon = compute_carbon_form_factor(radiation, s_squared)
    weights = np.zeros((len(ELEMENTS), len(b_terms)))
    for element in np.unique(elements).tolist():
        ratio = _compute_form_factor(radiation, element, s_squared) / carbon
        for count in range(1, len(b_terms) + 1):
            weights[element, :count] = np.linalg.lstsq(basis[:, :count], ratio)[0]
            if np.std(basis @ weights[element] - ratio) < _MAX_RMS_ERROR * max(ratio.mean(), 1):
                break
    return weights[elements], b_terms


def _compute_form_factor(radiation: Radiation, element: int, s_squared: FloatArray) -> FloatArray:
    a_terms, b_terms = _get_coefficients(radiation, element)
    form_factor: FloatArray = a_terms @ np.exp(np.outer(b_terms / -4, s_squared), dtype=np.float32)
    return form_factor


@cache
def _get_coefficients(radiation: Radiation, index: int) -> FloatArray:
    """Return (2, terms): a and b of f = Σ a exp(-b s²/4), from International Tables, volume C."""
    element = ELEMENTS[index]
    if radiation == "neutron":
        return np.array([element.neutron92.get_coefs(), [0]])
    if radiation == "electron" and element.c4322:
        return np.array([element.c4322.a, element.c4322.b])
    if radiation == "x-ray" and element.it92:
        return np.array([[*element.it92.a, element.it92.c], [*element.it92.b, 0]])
    return np.zeros((2, 1))
