"""The model half of a paper's "Table 1": atoms, B-factors, geometry and the fit to data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from valdb.density.residue_parts import find_heavy_atoms
from valdb.hbos.explanations import find_global_error_kinds
from valdb.report.metric_rows import MetricCount, count_metrics
from valdb.report.model import Report
from valdb.report.subject import Subject
from valdb.structure.arrays import BoolArray
from valdb.structure.atomic_model import AtomicModel, ComponentType

_TITLE_BY_TYPE = {
    ComponentType.AMINO_ACID: "Protein",
    ComponentType.NUCLEOTIDE: "Nucleic acid",
    ComponentType.LIGAND: "Ligand",
    ComponentType.SUGAR: "Sugar",
    ComponentType.METAL: "Metal",
    ComponentType.WATER: "Water",
}
_FIT_METRIC_TITLES = {
    "q_score": "Q-score",
    "rscc": "RSCC",
    "calculated_r_work": "R-work (calculated)",
    "calculated_r_free": "R-free (calculated)",
}


class Statistic(NamedTuple):
    """A row of the table. A percentage is `numerator` of `denominator` residues."""

    section: str
    title: str
    value: float | None
    decimals: int = 2
    numerator: int | None = None
    denominator: int | None = None
    reason: str = "nothing to evaluate"
    """Why `value` is None, if it is."""


def list_model_statistics(subject: Subject) -> list[Statistic]:
    """Return the rows for `subject`, whose metrics are those of its report."""
    atoms_by_kind = _select_atoms_by_kind(subject.structure.atomic_model)
    measures = subject.report.measures
    return [
        *(
            Statistic("Non-hydrogen atoms", kind, int(atoms.sum()), 0)
            for kind, atoms in atoms_by_kind.items()
        ),
        *_iter_mean_b_factors(subject, atoms_by_kind),
        *_iter_geometry_statistics(subject.report),
        *(
            Statistic("Fit to data", title, measures[name], 3)
            for name, title in _FIT_METRIC_TITLES.items()
            if measures[name] is not None
        ),
    ]


def _select_atoms_by_kind(model: AtomicModel) -> dict[str, BoolArray]:
    """Return a mask of all non-hydrogen atoms, and one for each type of residue in `model`."""
    is_heavy = np.zeros(len(model), bool)
    is_heavy[find_heavy_atoms(model)] = True
    masks = {title: is_heavy & model.select_type(type_) for type_, title in _TITLE_BY_TYPE.items()}
    return {title: mask for title, mask in {"All": is_heavy, **masks}.items() if mask.any()}


def _iter_mean_b_factors(
    subject: Subject, atoms_by_kind: dict[str, BoolArray]
) -> Iterator[Statistic]:
    b_factors, reason = subject.structure.atomic_model.b_factor, "no B-factors"
    is_known = np.isfinite(b_factors) & np.nan_to_num(b_factors).any()
    if subject.report.has_values("plddt") or subject.file.has_scores_in_b_factors:
        is_known[:], reason = False, "the B-factors are scores"
    for kind, atoms in atoms_by_kind.items():
        values = b_factors[atoms & is_known]
        mean = float(values.mean(dtype=float)) if len(values) else None
        yield Statistic("Mean B-factor (Å²)", kind, mean, 1, reason=reason)


def _iter_geometry_statistics(report: Report) -> Iterator[Statistic]:
    measures, counts = report.measures, count_metrics(report)
    favoured, outliers = counts.get("pct_favoured"), counts.get("pct_ramachandran")
    allowed = None
    if favoured and outliers and (total := favoured.denominator):
        allowed = MetricCount(total - favoured.numerator - outliers.numerator, total)
    yield Statistic("RMSD from ideal", "Bond lengths (Å)", measures["bond_rmsd"], 3)
    yield Statistic("RMSD from ideal", "Bond angles (°)", measures["angle_rmsd"])
    for title, count in (("Favoured", favoured), ("Allowed", allowed), ("Outliers", outliers)):
        yield _build_percentage("Ramachandran", title, count)
    backbone_reason = report.get_summary_row("stereochemistry_summaries")["backbone_reason"]
    yield Statistic("Ramachandran", "Rama-Z", measures["rama_z"], reason=backbone_reason)
    section = "Validation"
    yield _build_percentage(section, "Rotamer outliers", counts.get("pct_rotamer"))
    cablam = _build_percentage(section, "CaBLAM outliers", counts.get("pct_cablam"))
    yield cablam._replace(reason=backbone_reason)
    yield _build_percentage(section, "Cβ outliers", counts.get("pct_cbeta"))
    yield Statistic(section, "Clashscore", measures["clashscore"], reason="too few atoms")
    yield Statistic(section, "Geometry score", measures["geometry_score"])
    if "scale" in find_global_error_kinds(report.findings):
        yield Statistic(section, "Magnification, corrected above", measures["scale"], 3)


def _build_percentage(section: str, title: str, count: MetricCount | None) -> Statistic:
    if count is None or not count.denominator:
        return Statistic(section, f"{title} (%)", None)
    return Statistic(section, f"{title} (%)", 100 * count.numerator / count.denominator, 2, *count)
