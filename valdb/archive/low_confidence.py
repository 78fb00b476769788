"""The `low confidence` notes of a prediction, and the findings that they account for."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from valdb.checks.declarations import MIN_CONFIDENT_PLDDT
from valdb.checks.records import ColumnArrays, Finding
from valdb.formats.messages import format_list

LOW_CONFIDENCE_KIND = "low confidence"

# Their findings rest on experimental data or on other entries, which pLDDT does not explain.
_INDEPENDENT_CHECK_NAMES = ("density", "register")


def add_low_confidence_notes(findings: Sequence[Finding], columns: ColumnArrays) -> list[Finding]:
    """Return `findings`, followed by a note for each run of residues with very low pLDDT.

    A finding that lies within a run, or whose clash partner does, is marked `is_explained`.
    `columns` holds the residue identifiers and `plddt`.
    """
    is_low, chain = columns["plddt"] < MIN_CONFIDENT_PLDDT, columns["chain"]
    if not is_low.any():
        return list(findings)
    is_continued = is_low[1:] & is_low[:-1] & (chain[1:] == chain[:-1])
    is_first, is_last = is_low & np.r_[True, ~is_continued], is_low & np.r_[~is_continued, True]
    run_indices: list[int] = np.where(is_low, np.cumsum(is_first) - 1, -1).tolist()
    marked, findings_by_run = [], defaultdict(list)
    for finding in findings:
        run_index = _find_run_index(finding, run_indices)
        findings_by_run[run_index].append(finding)
        marked.append(finding._replace(is_explained=True) if run_index >= 0 else finding)
    runs = zip(np.flatnonzero(is_first).tolist(), np.flatnonzero(is_last).tolist(), strict=True)
    return marked + [
        _build_note(first, last, findings_by_run[run_index], columns)
        for run_index, (first, last) in enumerate(runs)
    ]


def _find_run_index(finding: Finding, run_indices: list[int]) -> int:
    """Return the run that accounts for `finding`, or -1. `run_indices` is by residue position."""
    if finding.is_explained or finding.check_name in _INDEPENDENT_CHECK_NAMES:
        return -1
    first, last, partner = (
        -1 if position is None else run_indices[position]
        for position in (finding.first, finding.last, finding.partner)
    )
    return first if first == last >= 0 else partner


def _build_note(first: int, last: int, findings: list[Finding], columns: ColumnArrays) -> Finding:
    """Return the note for the residues `first` to `last`, which accounts for `findings`."""
    mean_plddt = columns["plddt"][first : last + 1].mean(dtype=float)
    message = f"pLDDT {int(mean_plddt)}: disordered, or not predicted"
    counts = Counter(kind for finding in findings for kind in finding.kinds)
    if findings:
        kinds = (f"{kind} ({count:,})" for kind, count in sorted(counts.items()))
        labels = _list_residue_labels(findings, range(first, last + 1), columns)
        message += f"; accounts for {', '.join(kinds)} at {format_list(labels)}"
    return Finding(
        LOW_CONFIDENCE_KIND,
        "note",
        first,
        last,
        message,
        last - first + 1,
        check_name="qmeanbrane",
        related_kinds=tuple(sorted(counts)),
    )


def _list_residue_labels(findings: list[Finding], run: range, columns: ColumnArrays) -> list[str]:
    """Return the labels of the residues that `findings` address, with those outside `run` first."""
    residues = {
        (position in run, residue)
        for finding in findings
        for position, residue in zip(
            (finding.first, finding.last, finding.partner),
            finding.get_residue_ids(columns),
            strict=True,
        )
        if residue
    }
    run_chain = columns["chain"][run.start]
    return [
        residue.label + ("" if residue.chain == run_chain else f" in chain {residue.chain}")
        for _, residue in sorted(residues)
    ]
