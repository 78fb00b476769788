"""SQL conditions on `entries` that select the entries whose results are missing or outdated.

Values are quoted into the text, so a statement with such a condition takes no parameters.
"""

from psycopg.sql import quote

from valdb.checks.registry import DENSITY_CHECK, Check


def build_stale_condition(check: Check, parameters_sql: str) -> str:
    """Return the condition that `check` has no run with its version and `parameters_sql`."""
    return f"""NOT EXISTS (
        SELECT FROM check_runs AS run
        WHERE run.entry_id = entries.id AND run.name = {quote(check.name)}
          AND run.version = {check.version}
          AND (run.parameters IS NULL OR run.parameters = {parameters_sql})
    )"""


def build_stale_fit_condition() -> str:
    """Return the condition that an entry has a data file, and no run of the current version."""
    has_file = _build_data_record_condition("sha256 IS NOT NULL")
    return f"({has_file} AND {build_stale_condition(DENSITY_CHECK, 'run.parameters')})"


def build_download_condition(mirror: str, budget_bytes: int) -> str:
    """Return the condition that a download from `mirror` could add or update an entry's fit.

    A file that is absent from `mirror`, or larger than `budget_bytes`, is not requested again.
    """
    has_record = _build_data_record_condition("true")
    is_obtainable = _build_data_record_condition(
        f"sha256 IS NULL AND (mirror <> {quote(mirror)} OR size_bytes <= {quote(budget_bytes)})"
    )
    is_downloaded = _build_data_record_condition("mirror IS NOT NULL")
    is_stale = build_stale_fit_condition()
    return f"(NOT {has_record} OR {is_obtainable} OR {is_downloaded} AND {is_stale})"


def _build_data_record_condition(condition: str) -> str:
    """Return the condition that the entry's row of `experimental_data` meets `condition`."""
    return f"EXISTS (SELECT FROM experimental_data WHERE entry_id = entries.id AND {condition})"
