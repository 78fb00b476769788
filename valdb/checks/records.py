"""The records that checks declare and return: columns, metrics, finding kinds and findings."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.structure.density_grid import DensityMaps

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

DensitySupport = Literal["supported", "unsupported"]

ColumnArrays = dict[str, NDArray[Any]]
"""Arrays by column name. Numbers are float32, with NaN for NULL; labels are objects, with None."""

TableRows = Sequence[Mapping[str, Any]]

RESIDUE_ROW_FIELDS = (
    *("entry", "chain", "number", "insertion", "residue", "d_block", "d_sc", "phi", "psi", "chi1"),
    *("hbos_block", "hbos_sc", "hbos_phi", "hbos_psi", "hbos_chi1", "hbos", "unscored_reason"),
    *("region", "qmeanbrane", "qmeanbrane_reason", "depth", "qmeanbrane_all_atom"),
    *("qmeanbrane_cbeta", "qmeanbrane_solvation", "qmeanbrane_torsion", "qmeanbrane_exposure"),
    *("reference", "qmeanbrane_model", "position", "wwpdb_rank", "wwpdb_outliers"),
    *("has_alternates", "outliers", "outlier_rank", "missing_atoms", "outliers_reason", "contours"),
    *("rsrz", "q_score", "quality", "quality_reason", "plddt"),
    *("cablam", "cbeta_deviation", "omega", "chi2", "b_factor", "occupancy", "secondary_structure"),
    *("q_score_backbone", "q_score_side_chain", "rscc", "fit_source", "fit_reason"),
    *("backbone_supported", "side_chain_supported", "map_shift", "quality_with_plddt"),
    "cablam_reason",
)
"""The column order of the residue views and of `Report.residues`. Append new columns: PostgreSQL
can replace a view only if its existing columns keep their order."""


class FindingKind(NamedTuple):
    """A value of `Finding.kind`. Several checks may report the same kind."""

    name: str
    is_outlier: bool = False
    """Whether the column `outliers` lists it. Kinds are listed in order of declaration."""
    counts_in_rank: bool = False
    """Whether it counts in the column `outlier_rank`."""


class ResidueId(NamedTuple):
    """The author's identifiers of a residue of any type."""

    chain: str
    number: int
    insertion: str
    name: str

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "ResidueId":
        """Return the identifiers in a `row` of a table of components."""
        return cls(row["chain"], row["number"], row["insertion"], row["residue"])

    @property
    def label(self) -> str:
        return f"{self.name} {self.number}{self.insertion}"


class Finding(NamedTuple):
    """A problem at a range of amino acids, at one other residue, or in the whole model.

    Amino acids are addressed by position in the `Structure`, with `first`, `last` and `partner`.
    Other residues have no position, and are addressed by `component` and `partner_component`.
    """

    kind: str
    """The kind of problem, such as "clash" or "register"."""
    severity: Severity
    """An "error" is almost certainly wrong, a "warning" needs inspection, a "note" is minor."""
    first: int | None
    """The position of the first amino acid; None for a component or the whole model."""
    last: int | None
    """The position of the last amino acid."""
    message: str
    """The description. It omits its chain's name, so copies of a chain have equal messages."""
    size: float
    """The magnitude. Among findings of one kind, a larger value is worse."""
    partner: int | None = None
    """The position of the other amino acid in a clash."""
    atoms: str | None = None
    """The names of the heavy atoms involved, separated by spaces; the partner's comes last."""
    shift: int | None = None
    """The backbone modelled as residue n belongs to residue n + shift."""
    evidence: str | None = None
    """What other entries show. `message` ends with this text."""
    own_severity: Severity | None = None
    """The check's original severity, if the finding was downgraded because it recurs."""
    altloc: str | None = None
    """The alternate conformer; None if the finding is not specific to one."""
    partner_altloc: str | None = None
    check_name: str | None = None
    """The check that reported the finding. `run_checks` sets it."""
    related_kinds: tuple[str, ...] = ()
    """The other kinds of outlier that the finding accounts for."""
    density_support: DensitySupport | None = None
    """Whether the model is "supported" or "unsupported" here; None if the data cannot tell."""
    suggestion: str | None = None
    """A fix, in words."""
    suggested_chi: tuple[float, ...] = ()
    """The χ angles of the suggested rotamer in degrees, χ1 first."""
    suggested_atoms: str | None = None
    """The names of the atoms of the first residue that the fix moves, separated by spaces."""
    suggested_xyz: tuple[float, ...] = ()
    """The new x, y and z of each of `suggested_atoms`, in Å."""
    location: tuple[float, ...] = ()
    """The x, y and z of a finding that is not at an atom, such as a difference peak."""
    is_explained: bool = False
    """Whether another finding accounts for this one, which is then stored but not shown."""
    component: ResidueId | None = None
    """The residue, if it is not an amino acid: a ligand, nucleotide, sugar, metal or water."""
    partner_component: ResidueId | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """`kind` and `related_kinds`: a filter by any of these selects the finding."""
        return self.kind, *self.related_kinds

    @property
    def effective_severity(self) -> Severity:
        """The severity that users see, as the SQL function `finding_severity` computes it.

        A supported outlier is probably real. A shift is refuted if the model is supported.
        """
        if self.density_support != "supported":
            return self.severity
        return lower_severity(self.severity) if self.shift is None else "note"

    @property
    def is_whole_model(self) -> bool:
        return self.first is None and self.component is None

    @property
    def residue_count(self) -> int | None:
        """The number of residues spanned; None for the whole model."""
        if self.first is None or self.last is None:
            return 1 if self.component else None
        return self.last - self.first + 1

    def get_residue_ids(
        self, columns: Mapping[str, Any]
    ) -> tuple[ResidueId | None, ResidueId | None, ResidueId | None]:
        """Return the first residue, the last residue and the partner, of whichever type.

        `columns` holds chain, number, insertion and residue, each indexed by position.
        """
        first = self.component or _get_residue_id(columns, self.first)
        last = first if self.last == self.first else _get_residue_id(columns, self.last)
        return first, last, self.partner_component or _get_residue_id(columns, self.partner)

    def to_row(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Return a row of the table `entry_findings`. `columns` is as for `get_residue_ids`."""
        first, last, partner = self.get_residue_ids(columns)
        # `chain` and `residue` are those of the first residue, which therefore comes later.
        ids = (last or _NO_RESIDUE_ID) + (first or _NO_RESIDUE_ID) + (partner or _NO_RESIDUE_ID)
        values = self[: len(_STORED_FINDING_FIELDS)] + ids
        row: dict[str, Any] = dict(zip(_FINDING_COLUMN_NAMES, values, strict=True))
        for name in _ARRAY_FINDING_FIELDS:
            row[name] = list(row[name]) or None
        return row

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> "Finding":
        """Return the finding that a `row` of the table `entry_findings` stores."""
        _, first_names, partner_names = _ID_COLUMN_NAMES
        components = (
            ResidueId._make(row[name] for name in names)
            if row[position] is None and row[names[0]] is not None
            else None
            for position, names in (("first", first_names), ("partner", partner_names))
        )
        values = (
            tuple(row[name] or ()) if name in _ARRAY_FINDING_FIELDS else row[name]
            for name in _STORED_FINDING_FIELDS
        )
        return cls._make([*values, *components])


_STORED_FINDING_FIELDS = Finding._fields[: Finding._fields.index("component")]
_ARRAY_FINDING_FIELDS = {name for name, value in Finding._field_defaults.items() if value == ()}
_ID_COLUMN_NAMES = (
    ("chain", "last_number", "last_insertion", "residue"),
    ("chain", "first_number", "first_insertion", "residue"),
    ("partner_chain", "partner_number", "partner_insertion", "partner_residue"),
)
_FINDING_COLUMN_NAMES = (*_STORED_FINDING_FIELDS, *chain.from_iterable(_ID_COLUMN_NAMES))
_NO_RESIDUE_ID = (None,) * len(ResidueId._fields)


class DisplayRange(NamedTuple):
    """How tracks, colours and exports show a score whose minimum is 0."""

    title: str
    maximum: float
    good_direction: Literal["low", "high"]
    threshold: float
    """The value beyond which a residue should be inspected."""
    reason: str | None
    """The column that explains a missing score. None for a score that is read from the file."""
    decimals: int = 2
    part_of: str | None = None
    """A score whose values are a superset of this one's, and which is shown instead if present."""


class ColumnDefinition(NamedTuple):
    """A column with one value per amino-acid residue."""

    name: str
    description: str
    type: Literal["real", "smallint", "boolean", "label"] = "real"
    """A label is categorical text, stored as an index into `check_runs.labels`."""
    display_range: DisplayRange | None = None


class Metric(NamedTuple):
    """An entry-level number: a column of its check's first summary table and of `entry_summary`."""

    name: str
    ideal_value: float
    title: str
    decimals: int = 2
    unit: str = ""
    is_signed: bool = False
    """Whether values lie on both sides of an ideal of 0. Poor models are usually below it."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def unit_suffix(self) -> str:
        """The unit as it follows a value. Of these units, only Å is set off by a space."""
        return f" {self.unit}" if self.unit.isalpha() else self.unit


class CheckResult(NamedTuple):
    """The output of one check for one model."""

    columns: ColumnArrays
    """A declared column that is omitted is NULL."""
    findings: Sequence[Finding] = ()
    summaries: Mapping[str, TableRows] = {}
    """Entry-level rows, by table name."""
    parameters: str | None = None
    """The name of the reference or model that was used, if it affected the result."""
    maps: DensityMaps | None = None
    """The density that the check read or computed. It is not stored."""

    def assign_check_name(self, check_name: str) -> "CheckResult":
        """Return this result with `check_name` set on every finding."""
        return self._replace(
            findings=[finding._replace(check_name=check_name) for finding in self.findings]
        )


def lower_severity(severity: Severity) -> Severity:
    """Return the severity that is one level below `severity`. A note stays a note."""
    return "warning" if severity == "error" else "note"


def round_summary_value(value: Any) -> Any:
    """Return a float `value` with the six digits that survive storage, and None for NaN."""
    if not isinstance(value, float | np.floating):
        return value
    return float(f"{value:.6g}") if np.isfinite(value) else None


def compute_priority(
    severity_level: Any,
    kind: Any,
    has_residue: Any,
    size: Any,
    first_number: Any,
    *,
    is_unsupported: Any,
    floor: Callable[[Any], Any],
    dense_rank: Callable[[list[Any], list[Any]], Any],
) -> Any:
    """Return the sort key of an entry's findings, from NumPy arrays or from SQL expressions.

    Findings sort by `severity_level` (1 for an error), with those of the whole model first, then
    those that the density does not support. Sizes of different kinds are not comparable, so the
    kinds are then interleaved: the worst of each, the second worst of each, and so on.
    `dense_rank` takes the partition keys and the sort keys.
    """
    rounded_size = floor(size * 100 + 0.5)  # copies of a chain differ by rounding, and must tie
    rank = dense_rank(
        [severity_level, is_unsupported, kind], [has_residue, -rounded_size, first_number]
    )
    return 100_000_000 * severity_level + has_residue * (10_000_000 * (1 - is_unsupported) + rank)


def lookup_labels(
    texts: Sequence[str | None], index: NDArray[np.integer[Any]]
) -> NDArray[np.object_]:
    """Return the element of `texts` for each value of `index`, and None for -1."""
    return np.array([*texts, None], object).take(index)


def _get_residue_id(columns: Mapping[str, Any], position: int | None) -> ResidueId | None:
    if position is None:
        return None
    return ResidueId(
        str(columns["chain"][position]),
        int(columns["number"][position]),
        str(columns["insertion"][position]),
        str(columns["residue"][position]),
    )
