"""The registry of checks, which ingest, rescoring, reports and exports iterate over.

A `Check` names its implementation, which is imported only in order to run it.
"""

import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from valdb.checks import declarations
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.records import (
    CheckResult,
    ColumnArrays,
    ColumnDefinition,
    FindingKind,
    Metric,
    TableRows,
)
from valdb.errors import UsageError

CheckFunction = Callable[[CheckInput, CheckSettings], CheckResult]


class Check(NamedTuple):
    """The declaration of one check."""

    name: str
    version: int
    """An entry that was checked by another version is stale."""
    implementation: str
    """The `CheckFunction`, as `module:function`."""
    columns: tuple[ColumnDefinition, ...] = ()
    finding_kinds: tuple[FindingKind, ...] = ()
    summary_tables: tuple[str, ...] = ()
    """The tables that receive the rows of `CheckResult.summaries`."""
    get_parameter_set_name: Callable[[CheckSettings], str | None] = lambda settings: None
    """An entry that was scored with a parameter set of another name is stale."""
    parameter_set_column: str | None = None
    """The view column that shows the name of the parameter set."""
    metrics: tuple[Metric, ...] = ()
    needs_experimental_data: bool = False
    """If so, it runs only with a map or reflections, and a model without them is complete."""

    def load_implementation(self) -> CheckFunction:
        """Import and return the function that runs this check."""
        function: CheckFunction = pkgutil.resolve_name(self.implementation)
        return function


# Always runs, and is recorded like a check, so that `valdb score` finds the files to read again.
READING_CHECK = Check(
    "reading",
    declarations.READING_VERSION,
    "valdb.checks.check_input:run_reading_check",
    columns=declarations.FEATURE_COLUMNS,
)

CHECKS = (
    Check(
        "hbos",
        declarations.HBOS_VERSION,
        "valdb.hbos.check:run_hbos_check",
        columns=declarations.HBOS_COLUMNS,
        finding_kinds=declarations.HBOS_FINDING_KINDS,
        summary_tables=("hbos_summaries",),
        get_parameter_set_name=lambda settings: settings.reference.name,
        parameter_set_column="reference",
    ),
    Check(
        "stereochemistry",
        declarations.STEREOCHEMISTRY_VERSION,
        "valdb.stereochemistry.check:run_stereochemistry_check",
        columns=declarations.STEREOCHEMISTRY_COLUMNS,
        finding_kinds=declarations.STEREOCHEMISTRY_FINDING_KINDS,
        summary_tables=("stereochemistry_summaries", "entry_components"),
        get_parameter_set_name=lambda settings: settings.contours.name,
        parameter_set_column="contours",
        metrics=declarations.STEREOCHEMISTRY_METRICS,
    ),
    Check(
        "qmeanbrane",
        declarations.QMEANBRANE_VERSION,
        "valdb.qmeanbrane.check:run_qmeanbrane_check",
        columns=declarations.QMEANBRANE_COLUMNS,
        finding_kinds=declarations.QMEANBRANE_FINDING_KINDS,
        summary_tables=("membrane_summaries", "membranes", "region_summaries", "entry_interfaces"),
        get_parameter_set_name=lambda settings: settings.model.name,
        parameter_set_column="qmeanbrane_model",
        metrics=declarations.QMEANBRANE_METRICS,
    ),
    Check(
        "register",
        declarations.REGISTER_VERSION,
        "valdb.register.check:run_register_check",
        finding_kinds=declarations.REGISTER_FINDING_KINDS,
        summary_tables=("traces", "longest_chains"),
    ),
    Check(
        "density",
        declarations.DENSITY_VERSION,
        "valdb.density.check:run_density_check",
        columns=declarations.DENSITY_COLUMNS,
        finding_kinds=declarations.DENSITY_FINDING_KINDS,
        summary_tables=("density_summaries", "density_components"),
        parameter_set_column="density_data",
        metrics=declarations.DENSITY_METRICS,
        needs_experimental_data=True,
    ),
)

CHECK_NAMES = tuple(check.name for check in CHECKS)
STEREOCHEMISTRY_CHECK = CHECKS[CHECK_NAMES.index("stereochemistry")]
DENSITY_CHECK = CHECKS[CHECK_NAMES.index("density")]
CHECK_COLUMNS = tuple(column for check in (READING_CHECK, *CHECKS) for column in check.columns)
DISPLAY_RANGES = {
    column.name: column.display_range for column in CHECK_COLUMNS if column.display_range
}
SCORE_COLUMN_NAMES = tuple(name for name, display in DISPLAY_RANGES.items() if display.reason)
"""The scores that valdb computes, as opposed to pLDDT. The exports write these."""

_MAX_UNCHECKED_ATOM_FRACTION = 1 / 3  # of the heavy atoms other than waters


class Completeness(NamedTuple):
    """How much of a model was checked."""

    reason: str | None
    """Why the absence of findings would not show that the model is valid, or None."""
    has_counts: bool
    """Whether errors and warnings are counted. Nearly all come from the stereochemistry check."""

    @property
    def status(self) -> Literal["checked", "incomplete"]:
        return "incomplete" if self.reason else "checked"


def compute_completeness(
    check_names: Collection[str], columns: ColumnArrays, summaries: Mapping[str, TableRows]
) -> Completeness:
    """Return the completeness of a model, given the checks run on it and their results.

    Of `summaries`, only the tables of `STEREOCHEMISTRY_CHECK` are read.
    """
    has_stereochemistry = STEREOCHEMISTRY_CHECK.name in check_names
    components = [row for row in summaries.get("entry_components", ()) if row["type"] != "water"]
    if not len(columns["number"]) and not components:
        return Completeness("it has no amino-acid residues", has_counts=False)
    if has_stereochemistry:
        summary = summaries["stereochemistry_summaries"][0]
        if reason := _describe_unchecked_part(
            columns, components, summary["checked_residues"], summary["atom_count"]
        ):
            return Completeness(reason, has_counts=False)
    missing = ", ".join(check.name for check in list_missing_checks(check_names))
    return Completeness(f"without {missing}" if missing else None, has_stereochemistry)


def list_missing_checks(check_names: Collection[str]) -> list[Check]:
    """Return the checks that every model needs and that are not in `check_names`."""
    return [
        check
        for check in CHECKS
        if check.name not in check_names and not check.needs_experimental_data
    ]


def _describe_unchecked_part(
    columns: ColumnArrays, components: TableRows, checked_residue_count: int, atom_count: int | None
) -> str | None:
    """Return how much is unchecked, if that is most polymer residues or many of `atom_count`."""
    residue_count = len(columns["number"]) + sum(row["type"] == "nucleotide" for row in components)
    skipped_count = residue_count - checked_residue_count
    if 2 * skipped_count > residue_count:
        return f"{skipped_count:,} of {residue_count:,} residues could not be judged"
    unchecked_count = sum(row["unchecked_atom_count"] for row in components)
    if atom_count and unchecked_count > _MAX_UNCHECKED_ATOM_FRACTION * atom_count:
        return f"{unchecked_count:,} of {atom_count:,} atoms could not be checked"
    return None


def select_checks(names: Collection[str]) -> tuple[Check, ...]:
    """Return `READING_CHECK` and the checks in `names`, in registry order."""
    for name in set(names) - set(CHECK_NAMES):
        raise UsageError(f"{name}: no such score. Choose from {', '.join(CHECK_NAMES)}.")
    return READING_CHECK, *(check for check in CHECKS if check.name in names)


def preload_implementations(names: Collection[str] = CHECK_NAMES) -> None:
    """Import the checks in `names` that every model needs, so that forked workers need not."""
    for check in select_checks(names):
        if not check.needs_experimental_data:
            check.load_implementation()


def run_checks(
    checks: Iterable[Check], check_input: CheckInput, settings: CheckSettings
) -> dict[Check, CheckResult]:
    """Run the `checks` that apply to `check_input`, and label each finding with its check."""
    return {
        check: check.load_implementation()(check_input, settings).assign_check_name(check.name)
        for check in checks
        if check_input.experimental_data or not check.needs_experimental_data
    }
