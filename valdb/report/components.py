"""The components of a report: its nucleotides, ligands, sugars, metals and waters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from valdb.checks.records import ResidueId, TableRows


class ComponentRow(NamedTuple):
    """A row of the view `components`, whose comments describe the fields."""

    entry: str
    chain: str
    number: int
    insertion: str
    residue: str
    type: str
    outliers: str | None
    bond_rmsz: float | None
    angle_rmsz: float | None
    suite: str | None
    q_score: float | None
    rscc: float | None
    reason: str | None
    atom_count: int
    unchecked_atom_count: int
    wwpdb_outliers: str | None
    position: int
    fit_source: str | None
    fit_reason: str | None

    @property
    def label(self) -> str:
        return f"{self.residue} {self.number}{self.insertion}"


def join_component_rows(
    entry: str, rows: TableRows, wwpdb_rows: TableRows, density_rows: TableRows
) -> list[ComponentRow]:
    """Join `rows` of `entry_components` with their fit, as the view `components` does."""
    wwpdb_row_by_id = {ResidueId.from_row(row): row for row in wwpdb_rows}
    density_row_by_id = {ResidueId.from_row(row): row for row in density_rows}
    components = []
    for row in rows:
        wwpdb_row = wwpdb_row_by_id.get(ResidueId.from_row(row), {})
        density_row = density_row_by_id.get(ResidueId.from_row(row), {})
        fit_source, fit = _select_fit({"valdb": density_row, "wwpdb": wwpdb_row})
        values = {
            **row,
            "entry": entry,
            "q_score": fit.get("q_score"),
            "rscc": fit.get("rscc"),
            "fit_source": fit_source,
            "fit_reason": density_row.get("fit_reason"),
            "wwpdb_outliers": ", ".join(wwpdb_row.get("kinds", ())) or None,
        }
        components.append(ComponentRow._make(map(values.__getitem__, ComponentRow._fields)))
    return components


def _select_fit(
    row_by_source: Mapping[str, Mapping[str, Any]],
) -> tuple[str | None, Mapping[str, Any]]:
    """Return the first item of `row_by_source` that has a Q-score or an RSCC."""
    for source, row in row_by_source.items():
        if row.get("q_score") is not None or row.get("rscc") is not None:
            return source, row
    return None, {}


def select_ligands(components: Sequence[ComponentRow]) -> list[ComponentRow]:
    """Return the ligands and sugars of `components`, worst first and then largest first."""
    ligands = (row for row in components if row.type in ("ligand", "sugar"))
    return sorted(
        ligands,
        key=lambda row: (
            "chirality" not in (row.outliers or ""),
            not row.outliers,
            -row.atom_count,
        ),
    )
