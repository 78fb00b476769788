"""Calculate a model's structure factors and R-factors, as a single crystal or as a twin."""

from typing import NamedTuple

import numpy as np

from valdb.checks.records import Finding
from valdb.density.crystal import Crystal
from valdb.density.crystal_match import UNTWINNED, TwinDomain
from valdb.density.form_factors import Radiation
from valdb.density.observations import Observations
from valdb.density.scaling import ScaledModel, scale_model
from valdb.density.structure_factors import (
    ModelSpectra,
    Scatterers,
    transform_atoms,
    transform_solvent,
)
from valdb.structure.arrays import BoolArray

# Averaging over any twin law lowers R a little, so a smaller gain does not justify using it.
_MAX_APPLIED_R_RATIO, _MAX_REPORTED_R_RATIO = 0.85, 0.93
_MAX_R_FREE_DIFFERENCE = 0.04  # from the header's; refinement programs differ by about 0.01
_MIN_COMPARED_REFLECTIONS = 100  # a smaller free set differs by chance
_MIN_FREE_GAP, _MAX_FREE_GAP = 0.01, 0.1  # R-free minus R-work of a refined model


class Calculation(NamedTuple):
    spectra: ModelSpectra
    scaled: ScaledModel
    r_work: float
    r_free: float | None


def calculate_best_variant(
    variants: list[Scatterers], crystal: Crystal, observations: Observations, radiation: Radiation
) -> Calculation:
    """Return the untwinned calculation for the member of `variants` with the lowest R-work."""
    solvent = transform_solvent(crystal, variants[0])

    def calculate_variant(scatterers: Scatterers) -> Calculation:
        atoms, blur = transform_atoms(crystal, scatterers, radiation, observations.resolution)
        spectra = ModelSpectra(crystal, radiation, atoms, blur, solvent)
        return _scale_spectra(observations, spectra, UNTWINNED)

    return min(map(calculate_variant, variants), key=lambda result: result.r_work)


def apply_twinning(
    observations: Observations, untwinned: Calculation, domains: tuple[TwinDomain, ...]
) -> tuple[Calculation, list[Finding]]:
    """Return the calculation to use for a crystal with `domains`, and any finding to say so."""
    if domains == UNTWINNED:
        return untwinned, []
    twinned = _scale_spectra(observations, untwinned.spectra, domains)
    ratio = twinned.r_work / untwinned.r_work
    laws = " and ".join(f"{domain.law} (fraction {domain.fraction:.2f})" for domain in domains[1:])
    if ratio < _MAX_APPLIED_R_RATIO:
        return twinned, _build_notes(
            f"the crystal is twinned by {laws}: R-factors and maps allow for it, "
            f"and R-work would otherwise be {untwinned.r_work:.2f}"
        )
    if ratio < _MAX_REPORTED_R_RATIO:
        return untwinned, _build_notes(
            f"the crystal may be twinned by {laws}: R-factors and maps ignore it, "
            f"and R-work would otherwise be {twinned.r_work:.2f}"
        )
    return untwinned, []


def compare_r_free(
    observations: Observations, result: Calculation, header_r_free: float | None
) -> list[Finding]:
    """Return a finding if the R-free of `result` does not reproduce `header_r_free`."""
    if (
        result.r_free is None
        or header_r_free is None
        or observations.is_free.sum() < _MIN_COMPARED_REFLECTIONS
    ):
        return []
    prefix = f"R-free is {result.r_free:.3f}, against {header_r_free:.3f} in the header"
    if result.r_free > header_r_free + _MAX_R_FREE_DIFFERENCE:
        return _build_notes(f"{prefix}: the model or the data differ from the refinement's")
    is_overfitted = result.r_free < result.r_work + _MIN_FREE_GAP
    if is_overfitted and _MAX_R_FREE_DIFFERENCE < header_r_free - result.r_free < _MAX_FREE_GAP:
        return _build_notes(
            f"{prefix}, and close to R-work: refinement may have used another free set"
        )
    return []


def _scale_spectra(
    observations: Observations, spectra: ModelSpectra, domains: tuple[TwinDomain, ...]
) -> Calculation:
    factors = [
        spectra.get_structure_factors(domain.reindex(observations.hkl)) for domain in domains
    ]
    fractions = np.array([domain.fraction for domain in domains])
    scaled = scale_model(observations, spectra.crystal, np.array(factors), fractions)
    residuals, is_free = np.abs(observations.amplitudes - scaled.amplitudes), observations.is_free

    def compute_r_factor(mask: BoolArray) -> float:
        return float(residuals[mask].sum() / observations.amplitudes[mask].sum())

    r_free = compute_r_factor(is_free) if is_free.any() else None
    return Calculation(spectra, scaled, compute_r_factor(~is_free), r_free)


def _build_notes(message: str) -> list[Finding]:
    return [Finding("density fit", "note", None, None, message, 0.0)]
