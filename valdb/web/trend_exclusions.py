"""The entries that a trend page counts, and the reasons why it leaves out the others."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from valdb.postgres.queries import execute_statement


class Requirement(NamedTuple):
    count_sql: str
    """The number of entries of a row of `block_totals` that meet the requirement.

    In a list, every requirement but the last must hold for all of a row's entries or for none.
    """
    reason: str
    """Describes the entries that fail it, after their number."""


class Exclusions(NamedTuple):
    included_count: int
    count_by_reason: dict[str, int]
    """Each excluded entry counts once, under the first requirement that it fails."""


def _require_condition(condition_sql: str, reason: str) -> Requirement:
    return Requirement(f"CASE WHEN {condition_sql} THEN entries ELSE 0 END", reason)


_IN_CURRENT_PDB = (
    _require_condition("scope <> 'local'", "not from the PDB"),
    _require_condition("scope <> 'obsolete'", "obsolete"),
)
HAS_METHOD_AND_RESOLUTION = (
    _require_condition("method IS NOT NULL", "without a method"),
    _require_condition("band IS NOT NULL", "without a resolution"),
)
_HAS_DATE = _require_condition("is_dated", "without a date")
HAS_HBOS = Requirement("n_scored", "without an HBOS score")
HAS_WWPDB_REPORT = Requirement(
    "n_compared", "without both an HBOS score and a wwPDB validation report"
)
_HAS_VALUE_BY_MEASURE = {
    "anomalies": HAS_HBOS,
    **dict.fromkeys(("errors", "warnings"), Requirement("n_checked", "not checked")),
    "qmeanbrane": Requirement("n_qmeanbrane", "without a scored membrane assembly"),
}


def list_era_requirements(measure: str) -> list[Requirement]:
    """Return the requirements of a comparison of `measure` by date of deposition."""
    has_metric = Requirement(f"n_{measure}", "without a value of this measure")
    return [*HAS_METHOD_AND_RESOLUTION, _HAS_DATE, _HAS_VALUE_BY_MEASURE.get(measure, has_metric)]


def count_exclusions(connection: Connection, requirements: Sequence[Requirement]) -> Exclusions:
    """Count the current PDB entries that meet `requirements`, and all other current entries."""
    requirements = (*_IN_CURRENT_PDB, *requirements)
    counts = ["entries", *(requirement.count_sql for requirement in requirements)]
    sums = ", ".join(
        f"coalesce(sum(least({', '.join(counts[: index + 1])})), 0)" for index in range(len(counts))
    )
    # Item i is the number of entries that meet the first i requirements.
    statement = f"SELECT {sums} FROM block_totals WHERE NOT is_yearly"
    (remaining,) = execute_statement(connection, statement)
    count_by_reason = Counter(
        {
            requirement.reason: remaining[index] - remaining[index + 1]
            for index, requirement in enumerate(requirements)
        }
    )
    return Exclusions(remaining[-1], dict((+count_by_reason).most_common()))
