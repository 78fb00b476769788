"""The text of a finding in the files for Coot and ChimeraX."""

from valdb.checks.records import Finding
from valdb.report.density_text import format_evidence


def format_finding_text(finding: Finding) -> str:
    """Return the kind and message of `finding`, with its density support and suggested fix."""
    fix = f". Fix: {finding.suggestion}" if finding.suggestion else ""
    return f"{finding.kind}: {finding.message}{format_evidence(finding)}{fix}"
