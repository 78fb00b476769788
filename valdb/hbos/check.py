"""The `hbos` check: score columns, anomaly findings and per-entry summaries."""

from typing import Any

import numpy as np

from valdb.checks.check_input import ChainSequences, CheckInput, CheckSettings
from valdb.checks.declarations import ANOMALY_CUTOFF, HBOS_COLUMNS, HBOS_VERSION
from valdb.checks.records import CheckResult, ColumnArrays, Finding
from valdb.hbos.explanations import describe_anomaly_causes
from valdb.hbos.reference import HbosReference
from valdb.hbos.scoring import HbosScores, score, summarize_scores

_CHAIN_SELECTION_COLUMNS = {
    "all": "all_chains",
    "distinct": "distinct_chains",
    "first": "first_chain",
}


def run_hbos_check(check_input: CheckInput, settings: CheckSettings) -> CheckResult:
    """Score the features of `check_input` against `settings.reference`."""
    reference = settings.reference
    scores = score(check_input.features, reference)
    values = np.full((len(HBOS_COLUMNS), len(check_input)), np.nan, np.float32)
    values[:, scores.features.residue] = [*scores.terms.T, scores.total]
    columns = {column.name: array for column, array in zip(HBOS_COLUMNS, values, strict=True)}
    findings = find_anomalies(check_input.columns | columns, reference, ANOMALY_CUTOFF)
    summaries = {"hbos_summaries": _build_summaries(scores, check_input.chains, reference)}
    return CheckResult(columns, findings, summaries, reference.name)


def find_anomalies(columns: ColumnArrays, reference: HbosReference, cutoff: float) -> list[Finding]:
    """Return a finding for each residue whose `hbos` value in `columns` exceeds `cutoff`."""
    positions = np.flatnonzero(columns["hbos"] > cutoff)
    rows = (
        positions.tolist(),
        describe_anomaly_causes(columns, positions, reference),
        columns["hbos"][positions].tolist(),
    )
    return [
        Finding("hbos", "warning", position, position, cause, total, check_name="hbos")
        for position, cause, total in zip(*rows, strict=True)
    ]


def apply_anomaly_cutoff(
    findings: list[Finding], columns: ColumnArrays, reference: HbosReference, cutoff: float
) -> list[Finding]:
    """Return `findings` with the HBOS anomalies replaced by those above `cutoff`."""
    stored_anomalies = {finding.first: finding for finding in findings if finding.kind == "hbos"}
    other_findings = [finding for finding in findings if finding.kind != "hbos"]
    return other_findings + [
        stored_anomalies.get(finding.first, finding)
        for finding in find_anomalies(columns, reference, cutoff)
    ]


def _build_summaries(
    scores: HbosScores, chains: ChainSequences, reference: HbosReference
) -> list[dict[str, Any]]:
    """Return one `hbos_summaries` row per chain selection; identical selections share a row."""
    chain_index = chains.residue_chain_index[scores.features.residue]
    summaries: dict[bytes, dict[str, Any]] = {}
    for selection, chain_mask in chains.build_selection_masks().items():
        if chain_mask.tobytes() not in summaries:
            summaries[chain_mask.tobytes()] = {
                "reference_id": reference.id,
                "method_version": HBOS_VERSION,
                **dict.fromkeys(_CHAIN_SELECTION_COLUMNS.values(), False),
                **summarize_scores(scores, chain_mask[chain_index]),
            }
        summaries[chain_mask.tobytes()][_CHAIN_SELECTION_COLUMNS[selection]] = True
    return list(summaries.values())
