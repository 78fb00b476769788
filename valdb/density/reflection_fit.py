"""Fit a model to its reflections: R-factors, weighted maps, RSCC and difference peaks."""

import numpy as np

from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import lookup_labels
from valdb.density.blobs import find_blobs
from valdb.density.correlation import correlate_groups
from valdb.density.crystal import SAMPLES_PER_RESOLUTION
from valdb.density.crystal_match import match_crystal, match_intensities
from valdb.density.difference_peaks import BONDING_DISTANCE, PeakContext, list_peak_findings
from valdb.density.fit import DensityFit, ResidueScores
from valdb.density.form_factors import Radiation
from valdb.density.map_coefficients import compute_map_coefficients
from valdb.density.observations import prepare_observations
from valdb.density.r_factors import apply_twinning, calculate_best_variant, compare_r_free
from valdb.density.residue_parts import score_residue_parts
from valdb.density.structure_factors import list_scatterer_variants
from valdb.errors import prefix_errors
from valdb.formats.reflections import Reflections, read_reflections
from valdb.structure.arrays import IntArray
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.density_grid import DensityGrid
from valdb.structure.structure import Structure

_RADIATION_BY_METHOD: dict[str | None, Radiation] = {
    "ELECTRON CRYSTALLOGRAPHY": "electron",
    "NEUTRON DIFFRACTION": "neutron",
}
_MAX_ELECTRON_WAVELENGTH = 0.1  # Å; it is 0.025 at 200 kV
_RSCC_RADIUS_BY_RESOLUTION = (1.8, 2.2), (1.5, 2.0)  # Å; cctbx steps between these radii at 2 Å


def fit_reflections(structure: Structure, data: ExperimentalData) -> DensityFit:
    """Return the fit of `structure` to the reflections in `data`.

    Raise `DensityError` if the file is unreadable, or does not belong to the model.
    """
    model = structure.atomic_model
    with prefix_errors(data.path):
        reflections = read_reflections(data.path, data.labels)
        crystal = match_crystal(model, reflections)
        observations = prepare_observations(reflections, crystal)
        variants = list_scatterer_variants(model)
        radiation = _identify_radiation(structure.metadata.method, reflections)
        untwinned = calculate_best_variant(variants, crystal, observations, radiation)
        data_group = reflections.space_group or crystal.group
        domains = match_intensities(observations, untwinned.spectra, untwinned.scaled, data_group)
    result, findings = apply_twinning(observations, untwinned, domains)

    resolution, scatterers = observations.resolution, variants[0]
    observed, calculated, difference = crystal.synthesize_maps(
        observations.hkl,
        list(compute_map_coefficients(observations, result.scaled)),
        resolution / SAMPLES_PER_RESOLUTION,
    )
    atoms, xyz = scatterers.atom[scatterers.is_heavy], scatterers.xyz[scatterers.is_heavy]
    rscc = _correlate_residues(model, np.unique(atoms), observed, calculated, resolution)
    blobs = find_blobs(crystal, difference, xyz)
    summary: dict[str, float | str | None] = {"rscc": float(np.nanmean(rscc.whole))}
    has_amplitudes = observations.map_coefficients is None
    if has_amplitudes:
        summary["calculated_r_work"], summary["calculated_r_free"] = result.r_work, result.r_free
        summary["r_factor_reason"] = "the file has no free set" if result.r_free is None else None
        findings += compare_r_free(observations, result, structure.metadata.r_free)
    else:
        summary["calculated_r_work"] = summary["calculated_r_free"] = None
        summary["r_factor_reason"] = "the file has only map coefficients"
        # On the atoms, the file's map differs from this model's by its own weights and bias.
        blobs = [blob for blob in blobs if blob.distance[0] > BONDING_DISTANCE]
    findings += list_peak_findings(PeakContext(structure, atoms, xyz, observed, resolution), blobs)
    return DensityFit(
        grid=observed,
        resolution=resolution,
        rscc=rscc,
        reasons=lookup_labels(["no occupied heavy atom"], np.where(np.isnan(rscc.whole), 0, -1)),
        summary=summary,
        findings=findings,
        difference_grid=difference if has_amplitudes else None,
        is_detwinned=result is not untwinned,
    )


def _identify_radiation(method: str | None, reflections: Reflections) -> Radiation:
    if 0 < reflections.wavelength < _MAX_ELECTRON_WAVELENGTH:
        return "electron"
    return _RADIATION_BY_METHOD.get(method, "x-ray")


def _correlate_residues(
    model: AtomicModel,
    atoms: IntArray,
    observed: DensityGrid,
    calculated: DensityGrid,
    resolution: float,
) -> ResidueScores:
    """Return the RSCC around `atoms`, for each residue of `model`."""
    xyz, radius = model.xyz[atoms], float(np.interp(resolution, *_RSCC_RADIUS_BY_RESOLUTION))
    return score_residue_parts(
        model,
        atoms,
        lambda group, count: correlate_groups(
            observed, calculated.values, xyz, group, count, radius
        ),
    )
