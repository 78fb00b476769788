"""The sentences that describe a model's fit to its map or reflections."""

from collections import Counter

from valdb.checks.records import Finding
from valdb.formats.messages import format_count
from valdb.report.model import Report

_SUMMARY_FORMATS = {
    "q_score": "Q-score {:.3f}",
    "expected_q_score": "expected {:.3f}",
    "calculated_r_work": "R-work {:.3f}",
    "calculated_r_free": "R-free {:.3f}",
    "rscc": "RSCC {:.3f}",
    "atom_inclusion": "atom inclusion {:.1%}",
    "pixel_size": "pixel size {:.3f} Å",
    "best_pixel_size": "best fit at {:.3f} Å",
    "r_factor_reason": "{}",
}


def describe_fit(report: Report) -> list[str]:
    """Return the entry's fit values and its finding counts by support; [] without a fit."""
    if not (summary := report.get_summary_row("density_summaries")):
        return []
    values = (
        text.format(summary[name])
        for name, text in _SUMMARY_FORMATS.items()
        if summary.get(name) is not None
    )
    counts = Counter(finding.density_support for finding in report.findings)
    fix_count = len({finding.first for finding in report.findings if finding.suggestion})
    return [
        f"Fit to the {summary['density_data']} at {summary['data_resolution']:.3g} Å: "
        f"{', '.join(values)}.",
        f"Of {format_count(len(report.findings), 'finding')}, {counts['unsupported']:,} are "
        f"unsupported by the density and come first; {counts['supported']:,} are supported, which "
        f"lowers their severity. Suggested fixes: {fix_count:,}.",
    ]


def describe_support(finding: Finding) -> str | None:
    """Return what the density says of `finding`; None if nothing, or if its kind implies it."""
    if not finding.density_support or finding.check_name == "density":
        return None
    if finding.shift is None:
        return finding.density_support
    # The density supports the model, and so not the shift.
    return (
        f"{'dismissed' if finding.density_support == 'supported' else 'confirmed'} by the density"
    )


def format_evidence(finding: Finding) -> str:
    """Return `describe_support` as a suffix for the message of `finding`."""
    return f" [{support}]" if (support := describe_support(finding)) else ""
