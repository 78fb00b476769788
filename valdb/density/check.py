"""The `density` check: fit columns, findings, suggested fixes and summary rows."""

from collections.abc import Sequence

import numpy as np

from valdb.checks.check_input import RESIDUE_ID_COLUMNS, CheckInput, CheckSettings
from valdb.checks.declarations import DENSITY_VERSION
from valdb.checks.experimental_data import ExperimentalData
from valdb.checks.records import CheckResult, ColumnArrays, Finding, TableRows, round_summary_value
from valdb.density.evidence import BACKBONE_COLUMN, SIDE_CHAIN_COLUMN
from valdb.density.fit import DensityFit, Suggestion
from valdb.density.fit_findings import get_residue_id, list_fit_findings
from valdb.density.map_fit import fit_map
from valdb.density.reflection_fit import fit_reflections
from valdb.density.register import assign_register
from valdb.density.suggestions import suggest_fixes
from valdb.density.support import ModelSupport, classify_support
from valdb.errors import UsageError
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.arrays import FloatArray
from valdb.structure.density_grid import DensityMaps
from valdb.structure.structure import Structure


def run_density_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Return the fit of `check_input` to its experimental data."""
    structure, data = check_input.structure, check_input.experimental_data
    if data is None:
        raise UsageError("the density check needs --map or --reflections.")
    fit = compute_fit(structure, data)
    support = classify_support(structure.atomic_model, fit)
    shifts, register_findings, suggestions = _find_corrections(check_input, settings, fit, support)
    summary = {
        **{name: round_summary_value(value) for name, value in fit.summary.items()},
        "data_resolution": round_summary_value(fit.resolution),
        "density_version": DENSITY_VERSION,
        "density_data": data.kind,
    }
    return CheckResult(
        _build_columns(structure, fit, support, shifts, suggestions),
        [
            *fit.findings,
            *register_findings,
            *list_fit_findings(structure, fit, support, suggestions),
        ],
        {
            "density_summaries": [summary],
            "density_components": _build_component_rows(structure, fit, support),
        },
        data.kind,
        _get_maps(fit, data),
    )


def compute_maps(structure: Structure, data: ExperimentalData) -> DensityMaps:
    """Return the maps that `run_density_check` returns for `structure` and `data`."""
    return _get_maps(compute_fit(structure, data), data)


def _get_maps(fit: DensityFit, data: ExperimentalData) -> DensityMaps:
    return DensityMaps(fit.grid, fit.difference_grid, fit.resolution, data.contour_level)


def compute_fit(structure: Structure, data: ExperimentalData) -> DensityFit:
    """Return the fit of `structure` to `data`. Raise `DensityError` if they do not match."""
    return (fit_map if data.kind == "map" else fit_reflections)(structure, data)


def _find_corrections(
    check_input: CheckInput, settings: CheckSettings, fit: DensityFit, support: ModelSupport
) -> tuple[FloatArray, list[Finding], list[Suggestion]]:
    """Return each residue's register shift, the register findings and the suggested fixes."""
    structure = check_input.structure
    if fit.is_displaced:
        return np.full(len(structure), np.nan, np.float32), [], []
    shifts, findings = assign_register(structure, fit)
    is_backbone_weak = (support.main.is_poor | support.is_blurred)[structure.model_residues]
    # A rotamer is built on the modelled backbone, and is not the fix for a register shift.
    fixes = [
        fix._replace(is_tentative=True) if fix.chi and is_backbone_weak[fix.position] else fix
        for fix in suggest_fixes(check_input, settings, fit)
        if not abs(shifts[fix.position]) > 0
    ]
    return shifts, findings, fixes


def _build_columns(
    structure: Structure,
    fit: DensityFit,
    support: ModelSupport,
    shifts: FloatArray,
    suggestions: Sequence[Suggestion],
) -> ColumnArrays:
    residues = structure.model_residues
    backbone = support.main.to_column()[residues]
    side_chain = np.where(
        structure.residue_type == RESIDUE_TYPES.index("GLY"),
        backbone,
        support.side_chain.to_column()[residues],
    )
    # A better fit nearby refutes a conformation, however good its own score.
    side_chain[np.abs(shifts) > 0] = 0
    for fix in suggestions:
        if fix.is_from_density:
            column = backbone if fix.is_backbone else side_chain
            is_refuted = not fix.is_tentative or column[fix.position] == 0
            column[fix.position] = 0 if is_refuted else np.nan
    scores = {"rscc": fit.rscc.whole}
    if fit.q_score:
        names = "q_score", "q_score_backbone", "q_score_side_chain"
        scores.update(zip(names, fit.q_score, strict=True))
    reasons = fit.reasons[residues]
    return {
        **{name: values[residues].astype(np.float32) for name, values in scores.items()},
        "fit_source": np.array([None if reason else "valdb" for reason in reasons], object),
        "fit_reason": reasons,
        BACKBONE_COLUMN: backbone,
        SIDE_CHAIN_COLUMN: side_chain,
        "map_shift": shifts,
    }


def _build_component_rows(
    structure: Structure, fit: DensityFit, support: ModelSupport
) -> TableRows:
    """Return the rows of `density_components`, one for each distinct residue ID."""
    is_supported = support.main.to_column()
    rows = {}
    for residue in np.flatnonzero(structure.model_positions < 0).tolist():
        component = get_residue_id(structure.atomic_model, residue)
        rows[component] = {
            **dict(zip(RESIDUE_ID_COLUMNS, component, strict=True)),
            "q_score": round_summary_value(fit.q_score.whole[residue]) if fit.q_score else None,
            "rscc": round_summary_value(fit.rscc.whole[residue]),
            "is_supported": None
            if np.isnan(is_supported[residue])
            else bool(is_supported[residue]),
            "fit_reason": fit.reasons[residue],
        }
    return list(rows.values())
