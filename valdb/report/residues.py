"""Row views of a report's columns: residues, and anomalies and weak segments grouped by copy."""

from collections import Counter, defaultdict, namedtuple
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb import hbos
from valdb.checks.records import RESIDUE_ROW_FIELDS, ColumnArrays, ColumnDefinition, Finding
from valdb.checks.registry import CHECK_COLUMNS
from valdb.hbos.explanations import describe_anomaly_causes

WWPDB_COLUMNS = (
    ColumnDefinition("wwpdb_rank", "Kinds of outlier in wwPDB's report, from 0 to 3.", "smallint"),
    ColumnDefinition(
        "wwpdb_outliers", "Those kinds, such as clash, ramachandran or rotamer.", "label"
    ),
    ColumnDefinition("rsrz", "The real-space R Z-score in wwPDB's report. Over 2 is a poor fit."),
)
REPORT_COLUMNS = (*CHECK_COLUMNS, *WWPDB_COLUMNS)

_COLUMN_TYPE_BY_NAME = {column.name: column.type for column in REPORT_COLUMNS}

if TYPE_CHECKING:
    ResidueRow = Any
else:

    class ResidueRow(namedtuple("Residue", RESIDUE_ROW_FIELDS)):
        """A row of the view `residue_scores`, whose comments describe the fields."""

        __slots__ = ()

        @property
        def label(self) -> str:
            return f"{self.residue} {self.number}{self.insertion}"


def build_residue_rows(columns: ColumnArrays, positions: NDArray[np.intp]) -> list[ResidueRow]:
    values = (to_python_values(name, columns[name][positions]) for name in RESIDUE_ROW_FIELDS)
    return list(map(ResidueRow._make, zip(*values, strict=True)))


def to_python_values(name: str, values: NDArray[Any]) -> list[Any]:
    """Return the `values` of column `name` as Python objects, with None for NaN."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    is_present = ~np.isnan(values)
    objects, numbers = np.full(len(values), None, object), values[is_present].astype(float)
    if python_type := {"smallint": int, "boolean": bool}.get(
        _COLUMN_TYPE_BY_NAME.get(name, "real")
    ):
        objects[is_present] = numbers.astype(python_type)
    else:
        objects[is_present] = _round_to_shortest_float32(numbers)
    return list(objects.tolist())


def _round_to_shortest_float32(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round `numbers` to the fewest digits that preserve their float32 value, like PostgreSQL."""
    decimals = -np.floor(np.log10(np.abs(numbers), where=numbers != 0, out=np.zeros_like(numbers)))
    shortest = numbers
    for digits in (9, 8, 7, 6):
        scale = 10 ** (decimals + digits - 1)
        rounded = np.rint(numbers * scale) / scale
        shortest = np.where(rounded.astype(np.float32) == numbers, rounded, shortest)
    return shortest


class Anomaly(NamedTuple):
    residue: ResidueRow
    """The residue in the first of `chains`."""
    chains: list[str]
    cause: str

    @property
    def terms(self) -> tuple[float, ...]:
        return _get_hbos_terms(self.residue)


class WeakSegment(NamedTuple):
    chains: list[str]
    first: ResidueRow
    last: ResidueRow
    region: str | None
    """The most common region among its residues."""
    qmeanbrane: float
    """The mean predicted lDDT, also for a soluble protein."""


def group_anomalies(
    columns: ColumnArrays, reference: hbos.HbosReference, cutoff: float
) -> list[Anomaly]:
    """Return the residues whose HBOS exceeds `cutoff`, with copies merged, highest first."""
    copies = defaultdict(list)
    for residue in build_residue_rows(columns, np.flatnonzero(columns["hbos"] > cutoff)):
        ranks = residue.outliers, residue.wwpdb_rank, residue.wwpdb_outliers
        copies[residue.label, _get_hbos_terms(residue), ranks].append(residue)
    groups = sorted(copies.values(), key=lambda group: -group[0].hbos)
    causes = describe_anomaly_causes(
        columns, np.array([group[0].position for group in groups], int), reference
    )
    return [
        Anomaly(group[0], [copy.chain for copy in group], cause)
        for group, cause in zip(groups, causes, strict=True)
    ]


def group_weak_segments(findings: list[Finding], columns: ColumnArrays) -> list[WeakSegment]:
    """Return the weak segments among `findings`, with copies merged, lowest quality first."""
    spans = sorted(
        (finding.first or 0, finding.last or 0)
        for finding in findings
        if finding.kind == "weak stretch"
    )
    end_rows = iter(build_residue_rows(columns, np.array(spans, int).ravel()))
    segments: dict[tuple[str, str, float], WeakSegment] = {}
    for first, last in zip(end_rows, end_rows, strict=True):
        span = slice(first.position, last.position + 1)
        mean = float(columns["quality"][span].mean(dtype=float))
        region = Counter(columns["region"][span]).most_common(1)[0][0]
        key = first.label, last.label, round(mean, 2)
        segments.setdefault(key, WeakSegment([], first, last, region, mean)).chains.append(
            first.chain
        )
    return sorted(segments.values(), key=lambda segment: segment.qmeanbrane)


def _get_hbos_terms(residue: ResidueRow) -> tuple[float, ...]:
    return tuple(getattr(residue, feature.term) for feature in hbos.FEATURES)
