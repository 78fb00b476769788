"""The stereochemistry check: outliers of each residue, entry metrics and findings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.declarations import (
    MAX_OUTLIER_RANK,
    STEREOCHEMISTRY_COUNTS,
    STEREOCHEMISTRY_FINDING_KINDS,
    STEREOCHEMISTRY_METRICS,
    STEREOCHEMISTRY_VERSION,
)
from valdb.checks.records import CheckResult, Finding, Severity, lookup_labels, round_summary_value
from valdb.stereochemistry.backbone import CABLAM_REASONS
from valdb.stereochemistry.backbone_findings import add_backbone_findings
from valdb.stereochemistry.component_rows import build_component_rows, summarize_coverage
from valdb.stereochemistry.contours import Contours
from valdb.stereochemistry.covalent_geometry import Magnification
from valdb.stereochemistry.findings import build_residue_findings, relate_whole_model_findings
from valdb.stereochemistry.measurements import (
    GeometryMeasurements,
    GeometryTotals,
    compute_geometry_totals,
    measure_geometry,
)
from valdb.stereochemistry.residue_properties import build_property_columns
from valdb.stereochemistry.topology import has_known_bonds, is_isolated_residue
from valdb.structure.arrays import BoolArray, IntArray
from valdb.structure.components import ChemicalComponent
from valdb.structure.structure import Structure

NO_RANK = -1
SKIP_REASONS = (
    None,
    "incomplete backbone",
    "atoms piled up",
    "not occupied",
    "modified residue",
    "incomplete side chain",
    "lone residue",
)
"""Why some criteria could not be applied to a residue. The other criteria still are."""

_SCALE_ERROR_THRESHOLD = 0.025
_MIN_INVERTED_CENTERS = 10  # to report the whole model as a mirror image


@dataclass(frozen=True, eq=False)
class StereochemistryResult:
    """The result for one structure. Arrays have the shape (residues,)."""

    outliers: NDArray[np.object_]  # the kinds of outlier, separated by commas, or None
    outlier_rank: IntArray  # the number of ranked kinds; NO_RANK if 0 and a criterion was skipped
    missing_atoms: IntArray
    skip_reason: IntArray  # index into SKIP_REASONS
    totals: GeometryTotals
    scale: float | None
    findings: list[Finding]
    measurements: GeometryMeasurements


def run_stereochemistry_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Return the columns, findings and summary row of `check_input`, using `settings.contours`."""
    contours = settings.contours
    result = evaluate_stereochemistry(check_input.structure, contours, settings.restraints)
    has_rank, backbone = result.outlier_rank != NO_RANK, result.measurements.backbone
    columns = {
        "outliers": result.outliers,
        "outlier_rank": np.where(has_rank, result.outlier_rank, np.nan).astype(np.float32),
        "missing_atoms": result.missing_atoms.astype(np.float32),
        "outliers_reason": lookup_labels(SKIP_REASONS, result.skip_reason),
        "cablam": backbone.cablam.astype(np.float32),
        "cablam_reason": lookup_labels(CABLAM_REASONS, backbone.cablam_reason),
        "cbeta_deviation": backbone.cbeta_deviation.astype(np.float32),
        **build_property_columns(check_input.structure, backbone.secondary_structure),
    }
    metrics = {
        name: getattr(result if name == "scale" else result.totals, name)
        for name, *_ in STEREOCHEMISTRY_METRICS
    }
    model, all_atoms = check_input.atomic_model, result.measurements.all_atoms
    components = build_component_rows(model, all_atoms, result.findings)
    checked_nucleotide_count = sum(
        row["type"] == "nucleotide" and row["unchecked_atom_count"] < row["atom_count"]
        for row in components
    )
    summary = {
        "contours": contours.name,
        "stereochemistry_version": STEREOCHEMISTRY_VERSION,
        **{name: round_summary_value(value) for name, value in metrics.items()},
        **{name: getattr(result.totals, name) for name in STEREOCHEMISTRY_COUNTS},
        **summarize_coverage(model, all_atoms, result.findings),
        "backbone_reason": backbone.skip_reason,
        "checked_residues": int(has_rank.sum() + checked_nucleotide_count),
    }
    summaries = {"stereochemistry_summaries": [summary], "entry_components": components}
    return CheckResult(columns, result.findings, summaries, contours.name)


def evaluate_stereochemistry(
    structure: Structure,
    contours: Contours,
    restraints: Mapping[str, ChemicalComponent] = MappingProxyType({}),
) -> StereochemistryResult:
    """Return the outliers, totals and findings of `structure` and its atomic model.

    `contours` are for its torsions, and `restraints` override the CCD's components by name.
    """

    def measure_scaled_model(factor: float) -> GeometryMeasurements:
        model = structure.atomic_model
        model = replace(model, xyz=model.xyz * factor, cell=None)
        scaled = replace(structure, xyz=structure.xyz * factor, atomic_model=model)
        return measure_geometry(scaled, contours, restraints)

    measurements = measure_geometry(structure, contours, restraints)
    magnification = measurements.magnification
    # Enlarging a model separates clashing atoms, which must not improve its metrics.
    factor = 1 / magnification.value if magnification and magnification.is_outlier else 1
    rescaled = measurements if factor == 1 else measure_scaled_model(factor)
    findings = _build_whole_model_findings(magnification, rescaled)
    is_mirrored = any(finding.kind == "chirality" for finding in findings)
    corrected = measure_scaled_model(-factor) if is_mirrored else rescaled
    findings = relate_whole_model_findings(findings, measurements, corrected)
    findings += add_backbone_findings(build_residue_findings(corrected), corrected)
    outliers = _collect_outliers(measurements, findings)
    skip_reasons = _assign_skip_reasons(measurements)
    rank = _count_ranked_outliers(outliers)
    rank[(rank == 0) & (skip_reasons > 0)] = NO_RANK
    return StereochemistryResult(
        _build_outlier_labels(outliers),
        rank,
        measurements.missing_atoms,
        skip_reasons,
        compute_geometry_totals(rescaled),
        magnification.value if magnification else None,
        findings,
        measurements,
    )


def _collect_outliers(
    measurements: GeometryMeasurements, findings: list[Finding]
) -> dict[str, BoolArray]:
    """Return a residue mask for each kind of outlier: those measured, and those with a finding."""
    no_outliers = np.zeros(len(measurements.structure), bool)
    outliers = {
        kind.name: measurements.outliers.get(kind.name, no_outliers).copy()
        for kind in STEREOCHEMISTRY_FINDING_KINDS
        if kind.is_outlier
    }
    for finding in findings:
        # A borderline note inside the contour is a finding, but no outlier.
        if finding.kind in outliers and finding.kind not in ("clash", *measurements.borderline):
            for position in (finding.first, finding.partner):
                if position is not None:
                    outliers[finding.kind][position] = True
    return outliers


def _build_outlier_labels(outliers: dict[str, BoolArray]) -> NDArray[np.object_]:
    """Return each residue's outlier kinds as text; None for no outlier, as in `wwpdb_outliers`."""
    labels = np.full(len(outliers["clash"]), None, object)
    for name, is_outlier in outliers.items():
        labels[is_outlier] = [f"{label}, {name}" if label else name for label in labels[is_outlier]]
    return labels


def _count_ranked_outliers(outliers: dict[str, BoolArray]) -> IntArray:
    """Return each residue's number of outlier kinds that count in its rank, up to the maximum."""
    names = [kind.name for kind in STEREOCHEMISTRY_FINDING_KINDS if kind.counts_in_rank]
    counts: IntArray = np.sum([outliers[name] for name in names], 0, dtype=np.int8)
    return np.minimum(counts, MAX_OUTLIER_RANK)


def _assign_skip_reasons(measurements: GeometryMeasurements) -> IntArray:
    """Return each residue's index into `SKIP_REASONS`: the first reason that applies, or 0."""
    structure = measurements.structure
    conditions = [
        structure.lacks_backbone,
        np.full(len(structure), measurements.all_atoms is None),
        ~measurements.is_occupied,
        ~has_known_bonds(structure),
        measurements.lacks_rotamer,
        is_isolated_residue(structure),
    ]
    return np.select(conditions, range(1, len(SKIP_REASONS)), 0).astype(np.int8)


def _build_whole_model_findings(
    magnification: Magnification | None, measurements: GeometryMeasurements
) -> list[Finding]:
    """Return the findings on a wrong scale, a mirror image and superimposed atoms."""
    findings = []
    if magnification and magnification.is_outlier:
        excess = magnification.value - 1
        severity: Severity = "error" if abs(excess) > _SCALE_ERROR_THRESHOLD else "warning"
        message = (
            f"the model is {abs(excess):.1%} too {'large' if excess > 0 else 'small'}: "
            "check the pixel size or the cell"
        )
        findings.append(Finding("scale", severity, None, None, message, abs(excess)))
    inverted_count = measurements.chirality.is_ca_inverted.sum()
    evaluated_count = measurements.chirality.is_evaluated.sum()
    if inverted_count >= _MIN_INVERTED_CENTERS and inverted_count > 0.9 * evaluated_count:
        message = "the model is a mirror image: check the hand of the map"
        findings.append(Finding("chirality", "error", None, None, message, float(inverted_count)))
    if measurements.coincident_atoms_message:
        findings.append(
            Finding("clash", "error", None, None, measurements.coincident_atoms_message, 10.0)
        )
    return findings
