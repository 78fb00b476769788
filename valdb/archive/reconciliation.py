"""Reconcile the findings of one check with the results of the others.

Checks run separately and in any order. The archive therefore repeats this step on the stored rows
after each run, and a report applies it to a file's. It deletes no finding of a check, and replaces
its own earlier output, so the result depends only on each check's latest run.
"""

from collections.abc import Sequence

from valdb.archive.low_confidence import LOW_CONFIDENCE_KIND, add_low_confidence_notes
from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.checks.records import ColumnArrays, Finding, TableRows
from valdb.density.evidence import apply_density_evidence
from valdb.hbos.explanations import find_explained_anomalies
from valdb.hbos.reference import HbosReference


def reconcile_findings(
    findings: Sequence[Finding],
    columns: ColumnArrays,
    reference: HbosReference | None,
    scale: float | None,
    density_components: TableRows | None,
    cutoff: float = ANOMALY_CUTOFF,
) -> list[Finding]:
    """Return `findings` with `is_explained`, the low confidence notes and the density's evidence.

    Args:
        findings: The findings of all checks, reconciled before or not.
        columns: The residue columns of all checks; NaN for a check that has not been run.
        reference: The reference of the HBOS scores; None if there are none.
        scale: The model's scale, from the stereochemistry check.
        density_components: The rows of that table; None leaves the evidence unchanged.
        cutoff: The HBOS score above which a residue is an anomaly.
    """
    explained_positions = (
        find_explained_anomalies(findings, columns, reference, scale, cutoff) if reference else ()
    )

    def mark_finding(finding: Finding) -> Finding:
        is_explained = finding.kind == "hbos" and finding.first in explained_positions
        is_current = is_explained == finding.is_explained
        return finding if is_current else finding._replace(is_explained=is_explained)

    marked = [mark_finding(finding) for finding in findings if finding.kind != LOW_CONFIDENCE_KIND]
    marked = add_low_confidence_notes(marked, columns)
    if density_components is None:
        return marked
    return apply_density_evidence(marked, columns, density_components)
