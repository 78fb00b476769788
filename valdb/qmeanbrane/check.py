"""The `qmeanbrane` check: membrane location and predicted lDDT, as columns and summaries."""

import numpy as np

from valdb import membrane
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.declarations import MIN_CONFIDENT_PLDDT, QUALITY_METHOD_VERSION
from valdb.checks.records import (
    CheckResult,
    ColumnArrays,
    Finding,
    TableRows,
    lookup_labels,
)
from valdb.formats.checksum import MAX_EXPORTED_SCORE_ERROR
from valdb.qmeanbrane.dimensions import TERM_NAMES
from valdb.qmeanbrane.plddt import combine_with_plddt
from valdb.qmeanbrane.scoring import (
    QualityScores,
    compute_mean_score,
    find_low_quality_segments,
    score,
)
from valdb.structure.arrays import FloatArray
from valdb.structure.confidence import detect_plddt


def run_qmeanbrane_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Locate the membrane of `check_input`, and predict lDDT with `settings.model`."""
    structure, model = check_input.structure, settings.model
    location = membrane.locate(structure, settings.membrane_class)
    quality = score(structure, location, model)
    columns: ColumnArrays = {
        "quality": quality.score,
        "quality_reason": quality.reason,
        **_build_membrane_columns(location, quality),
    }
    plddt = detect_plddt(structure)
    if plddt is not None and _is_exported_quality(plddt, quality.score):
        plddt = None
    best_estimate, networks = quality.score, model.parameters.networks
    segment_index = structure.segment_index
    if plddt is not None:
        columns["plddt"] = plddt.astype(np.float32)
        # A weak stretch lies wholly inside or outside a run of low confidence.
        segment_index = 2 * segment_index + (plddt < MIN_CONFIDENT_PLDDT)
        if networks and networks.plddt:
            best_estimate = columns["quality_with_plddt"] = combine_with_plddt(
                networks.plddt, quality.score, plddt, structure.segment_index, structure.chain
            )
    summary = {
        "membrane_class": location.membrane_class,
        "reason": location.reason,
        "model": model.name,
        "qmeanbrane_version": QUALITY_METHOD_VERSION,
        **{name: compute_mean_score(columns[name]) for name in ("quality", "qmeanbrane")},
    }
    summaries = {
        "membrane_summaries": [summary],
        "membranes": _build_bilayer_rows(location),
        "region_summaries": _build_region_rows(check_input, columns),
        "entry_interfaces": [interface._asdict() for interface in quality.interfaces],
    }
    segments = find_low_quality_segments(
        best_estimate, segment_index, docking_penalty=quality.docking_penalty
    )
    findings = [_build_segment_finding(first, last, mean, plddt) for first, last, mean in segments]
    return CheckResult(columns, findings, summaries, model.name)


def _is_exported_quality(values: FloatArray, quality: FloatArray) -> bool:
    """Return whether `values` is 100 × `quality`, as in an export that has lost its remark."""
    error = np.abs(values - 100 * quality)[~np.isnan(quality)]
    return len(error) > 0 and bool(np.percentile(error, 75) < MAX_EXPORTED_SCORE_ERROR)


def _build_membrane_columns(location: membrane.Membrane, quality: QualityScores) -> ColumnArrays:
    """Return the region, depth and QMEANBrane columns; NaN outside transmembrane assemblies."""
    is_transmembrane, region = (
        ~np.isnan(location.depth),
        lookup_labels(membrane.REGIONS, location.region),
    )
    null_reason = "not in a transmembrane assembly"
    if location.placement is None:
        null_reason = location.reason or "not a membrane protein"
        if not location.reason:  # a peptide too short to classify is soluble, like its protein
            region[:] = "soluble"
    is_unassessed = (location.region < 0) & np.isnan(quality.score) & bool(location.placement)
    terms = {f"qmeanbrane_{term}": getattr(quality, term) for term in TERM_NAMES}
    values = {"qmeanbrane": quality.score, "depth": location.depth, **terms}
    return {
        **{
            name: np.where(is_transmembrane, array, np.nan).astype(np.float32)
            for name, array in values.items()
        },
        "region": region,
        "qmeanbrane_reason": np.where(
            is_transmembrane | is_unassessed, quality.reason, null_reason
        ),
    }


def _build_segment_finding(first: int, last: int, mean: float, plddt: FloatArray | None) -> Finding:
    """Return the finding for residues `first` to `last`, whose mean predicted lDDT is `mean`."""
    plddt_suffix = "" if plddt is None else f"; pLDDT {plddt[first : last + 1].mean():.0f}"
    message = f"predicted lDDT {mean:.2f}{plddt_suffix}"
    return Finding("weak stretch", "warning", first, last, message, 1 - mean)


def _build_bilayer_rows(location: membrane.Membrane) -> TableRows:
    """Return a `membranes` row for each assembly of `location` that has a bilayer."""
    return [
        {
            "position": position,
            "assembly": assembly.name,
            "membrane_class": assembly.membrane_class,
            "normal": placement.normal.tolist(),
            "centre": placement.center.tolist(),
            "width": placement.width,
            "energy": placement.energy,
        }
        for position, assembly in enumerate(location.assemblies)
        if (placement := assembly.placement)
    ]


def _build_region_rows(check_input: CheckInput, columns: ColumnArrays) -> TableRows:
    """Return the count and sum of QMEANBrane scores per region, over the distinct chains."""
    chains, scores = check_input.chains, columns["qmeanbrane"]
    is_counted = chains.is_distinct[chains.residue_chain_index] & ~np.isnan(scores)
    return [
        {
            "region": region,
            "scored": len(region_scores),
            "total": float(region_scores.sum(dtype=float)),
        }
        for region in membrane.REGIONS
        if len(region_scores := scores[is_counted & (columns["region"] == region)])
    ]
