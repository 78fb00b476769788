"""Findings on CaBLAM and Cβ outliers, except those that another finding explains."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from valdb.checks.records import SEVERITIES, Finding, Severity
from valdb.stereochemistry.component_geometry import COVALENT_KINDS
from valdb.stereochemistry.findings import LabelFormatter
from valdb.stereochemistry.measurements import GeometryMeasurements
from valdb.stereochemistry.related_outliers import Outlier, add_related_outliers
from valdb.structure.amino_acids import BACKBONE_ATOMS
from valdb.structure.arrays import FloatArray

CABLAM_WARNING_PERCENTILE = 0.005  # nearer the contour, MolProbity's tables may disagree
_PERCENTILE_OFFSET = 1e-6  # keeps the logarithm finite

_DISTORTION_KINDS = {*COVALENT_KINDS, "chirality"}
_PEPTIDE_KINDS = {"cis peptide", "twisted peptide"}


def add_backbone_findings(
    findings: Sequence[Finding], measurements: GeometryMeasurements
) -> list[Finding]:
    """Return the residue-level `findings` and the CaBLAM and Cβ outliers, in residue order.

    An outlier is added to the nearest finding that explains it and is at least as severe. Any
    other gets a finding, which consecutive CaBLAM outliers share.
    """
    backbone = measurements.backbone
    format_residue = LabelFormatter(measurements.structure).format_residue
    causes: defaultdict[Outlier, list[tuple[int, int]]] = defaultdict(list)
    for index, finding in enumerate(findings):
        for kind, position in _iter_explained_outliers(finding):
            causes[kind, position].append((abs(position - (finding.first or 0)), index))

    explained: defaultdict[int, list[Outlier]] = defaultdict(list)
    unexplained = {
        kind: measurements.outliers[kind].copy() for kind in ("cablam", "cbeta deviation")
    }
    for kind, mask in unexplained.items():
        for position in np.flatnonzero(mask).tolist():
            severity = (
                _assign_cablam_severity(backbone.cablam[position])
                if kind == "cablam"
                else "warning"
            )
            candidates = [
                (distance, index)
                for distance, index in causes.get((kind, position), ())
                if SEVERITIES.index(findings[index].severity) <= SEVERITIES.index(severity)
            ]
            if candidates:
                explained[min(candidates)[1]].append((kind, position))
                mask[position] = False

    merged = list(findings)
    for index, outliers in explained.items():
        merged[index] = add_related_outliers(merged[index], outliers, format_residue)
    for i in np.flatnonzero(unexplained["cbeta deviation"]).tolist():
        deviation = backbone.cbeta_deviation.item(i)
        message = f"CB of {format_residue(i)} is {deviation:.2f} Å from its ideal position"
        merged.append(Finding("cbeta deviation", "warning", i, i, message, deviation, atoms="CB"))
    edges = np.flatnonzero(np.diff(unexplained["cablam"], prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        labels = list(map(format_residue, range(start, stop)))
        merged.append(_build_cablam_finding(start, labels, backbone.cablam[start:stop]))
    return sorted(merged, key=lambda finding: finding.first or 0)


def _iter_explained_outliers(finding: Finding) -> Iterator[Outlier]:
    """Yield the CaBLAM and Cβ outliers that the cause of `finding` could produce."""
    if finding.first is None:
        return
    kinds, position = {finding.kind, *finding.related_kinds}, finding.first
    # Bond and angle findings with an altloc are of a minor conformer.
    is_distortion = bool(kinds & _DISTORTION_KINDS) and (
        finding.kind == "clash" or not finding.altloc
    )
    if is_distortion:
        yield "cbeta deviation", position
    if kinds & _PEPTIDE_KINDS:  # the peptide is between position - 1 and position
        yield from (("cablam", position + offset) for offset in range(-2, 2))
    elif "ramachandran" in kinds or (is_distortion and finding.atoms in BACKBONE_ATOMS):
        yield from (("cablam", position + offset) for offset in range(-1, 2))


def _assign_cablam_severity(percentile: float) -> Severity:
    return "warning" if percentile < CABLAM_WARNING_PERCENTILE else "note"


def _build_cablam_finding(first: int, labels: list[str], percentiles: FloatArray) -> Finding:
    """Return the finding on the consecutive outliers with `labels`, from position `first`."""
    subject = (
        f"{labels[0]} is a CaBLAM outlier"
        if len(labels) == 1
        else f"{', '.join(labels)} are CaBLAM outliers"
    )
    message = f"{subject}: check for a flipped peptide"
    lowest = float(percentiles.min())
    rarity = -math.log10(lowest + _PERCENTILE_OFFSET)
    return Finding(
        "cablam", _assign_cablam_severity(lowest), first, first + len(labels) - 1, message, rarity
    )
