"""Set the density support of every check's findings, from the density check's results.

This needs only the stored columns, not the map, so other checks can be rerun without it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from valdb.checks.records import ColumnArrays, DensitySupport, Finding, ResidueId, TableRows
from valdb.density.residue_parts import BACKBONE_ATOM_NAMES

DENSITY_CHECK_NAME = "density"
BACKBONE_COLUMN, SIDE_CHAIN_COLUMN = "backbone_supported", "side_chain_supported"
EVIDENCE_COLUMN_NAMES = (BACKBONE_COLUMN, SIDE_CHAIN_COLUMN, "map_shift")

_COLUMN_BY_KIND = {
    "rotamer": SIDE_CHAIN_COLUMN,
    **dict.fromkeys(("ramachandran", "cablam", "cis peptide", "twisted peptide"), BACKBONE_COLUMN),
}
# Clear density cannot show that these are real: they are chemically impossible, or finer than a
# map resolves. Poor density still counts against them.
_UNSUPPORTABLE_KINDS = {
    *("bond length", "bond angle", "cbeta deviation", "chirality", "planarity"),
    *("flip", "chain break", "missing atoms"),
}
_CLASH_KINDS = {"clash", "symmetry clash"}
_MIN_SUPPORTED_FRACTION = 0.8  # of the residues of a segment


class _Evidence(NamedTuple):
    """Support values are 1 for clear density, 0 for poor density, and NaN otherwise."""

    columns: ColumnArrays
    component_support: Mapping[ResidueId, float]


def apply_density_evidence(
    findings: Sequence[Finding], columns: ColumnArrays, component_rows: TableRows
) -> list[Finding]:
    """Return `findings` with `density_support`, and with the fix suggested for their residue.

    `columns` holds `EVIDENCE_COLUMN_NAMES`, and `component_rows` the table `density_components`.
    The density check's own findings are unchanged, and any earlier evidence is replaced.
    """
    evidence = _Evidence(
        columns,
        {
            ResidueId.from_row(row): float(row["is_supported"])
            for row in component_rows
            if row["is_supported"] is not None
        },
    )
    fixes = {
        (finding.first, column): finding
        for finding in findings
        if finding.check_name == DENSITY_CHECK_NAME and finding.suggested_atoms
        for column in _list_columns(finding)
    }

    def add_evidence(finding: Finding) -> Finding:
        support = _classify_finding(finding, evidence)
        keys = ((finding.first, column) for column in _list_columns(finding))
        fix = next(filter(None, map(fixes.get, keys)), None) if finding.residue_count == 1 else None
        return finding._replace(
            density_support=support,
            suggestion=fix and fix.suggestion,
            suggested_chi=fix.suggested_chi if fix else (),
            suggested_atoms=fix and fix.suggested_atoms,
            suggested_xyz=fix.suggested_xyz if fix else (),
        )

    return [
        finding if finding.check_name == DENSITY_CHECK_NAME else add_evidence(finding)
        for finding in findings
    ]


def _classify_finding(finding: Finding, evidence: _Evidence) -> DensitySupport | None:
    if finding.is_whole_model:
        return None
    if finding.shift is not None:
        shifts = evidence.columns["map_shift"][_get_span(finding)]
        if np.mean(shifts == finding.shift) >= 0.5:
            return "unsupported"
        return "supported" if np.mean(shifts == 0) >= 0.5 else None
    values = np.array(np.broadcast_arrays(*_iter_support_values(finding, evidence)))
    if (values == 0).any(axis=0).mean() >= 0.5:
        return "unsupported"
    is_clear = (values == 1).all(axis=0).mean() >= _MIN_SUPPORTED_FRACTION
    return "supported" if is_clear and _is_supportable(finding) else None


def _is_supportable(finding: Finding) -> bool:
    """Return whether clear density would show that `finding` is not a modelling error."""
    kinds = set(finding.kinds)
    is_severe_clash = (finding.own_severity or finding.severity) == "error" and kinds & _CLASH_KINDS
    # The density is evaluated for the primary conformer only.
    is_conformer = finding.altloc or finding.partner_altloc
    return not (kinds & _UNSUPPORTABLE_KINDS or is_severe_clash or is_conformer)


def _iter_support_values(finding: Finding, evidence: _Evidence) -> Iterator[np.ndarray]:
    """Yield the (residues,) support of each part of the model that `finding` concerns."""
    for component in filter(None, (finding.component, finding.partner_component)):
        yield np.array([evidence.component_support.get(component, np.nan)])
    if finding.first is not None:
        for column in _list_columns(finding):
            yield evidence.columns[column][_get_span(finding)]
    if finding.partner is not None and finding.atoms:
        yield evidence.columns[_get_atom_column(finding.atoms.split()[-1])][[finding.partner]]


def _list_columns(finding: Finding) -> list[str]:
    """Return the support columns for the parts of its own residues that `finding` concerns."""
    atom_names = (finding.atoms or "").split()
    if finding.partner is not None or finding.partner_component:
        atom_names = atom_names[:-1]
    columns = {
        *map(_get_atom_column, atom_names),
        *filter(None, map(_COLUMN_BY_KIND.get, finding.kinds)),
    }
    return sorted(columns or (BACKBONE_COLUMN, SIDE_CHAIN_COLUMN), reverse=True)


def _get_atom_column(atom_name: str) -> str:
    return BACKBONE_COLUMN if atom_name in BACKBONE_ATOM_NAMES else SIDE_CHAIN_COLUMN


def _get_span(finding: Finding) -> slice:
    return slice(finding.first, (finding.last or 0) + 1)
