"""SQL fragments that are generated from the declarations, for the placeholders in sql/views/."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Double, Integer, cast, column, func
from sqlalchemy.dialects import postgresql

from valdb.archive import tables
from valdb.checks.declarations import NO_EXPERIMENTAL_DATA_REASON
from valdb.checks.records import RESIDUE_ROW_FIELDS, SEVERITIES, compute_priority
from valdb.checks.registry import CHECKS, READING_CHECK

_CHECKS_WITH_COLUMNS = [check for check in (READING_CHECK, *CHECKS) if check.columns]

# In `residue_versions` and `anomalies`, the entry's columns come before this index.
_ENTRY_COLUMNS_INDEX = RESIDUE_ROW_FIELDS.index("has_alternates")

_HAS_WWPDB_FIT = "coalesce(f.q_score[r.position % 64 + 1], f.rscc[r.position % 64 + 1]) IS NOT NULL"

# The columns that the rules of `_build_residue_columns` do not cover.
_SPECIAL_RESIDUE_EXPRESSIONS = {
    "entry": "e.name",
    "unscored_reason": "coalesce(reading.labels[r.unscored_reason], not_scored_yet(hbos.version))",
    "quality_reason": """coalesce(
        qmeanbrane.labels[r.quality_reason], not_scored_yet(nullif(qmeanbrane.version, 0))
    )""",
    "wwpdb_rank": """CASE
        WHEN w.entry_id IS NOT NULL AND o.entry_id IS NULL THEN 0
        WHEN o.kinds IS NOT NULL THEN least(cardinality(o.kinds), 3)
    END""",
    "wwpdb_outliers": "array_to_string(o.kinds, ', ')",
    "rsrz": "f.rsrz[r.position % 64 + 1]",
    **{
        name: f"""CASE
            WHEN r.fit_source IS NULL THEN f.{name}[r.position % 64 + 1] ELSE r.{name}
        END"""
        for name in ("q_score", "rscc")
    },
    "fit_source": f"""coalesce(
        density.labels[r.fit_source], CASE WHEN {_HAS_WWPDB_FIT} THEN 'wwpdb' END
    )""",
    "fit_reason": f"""CASE WHEN r.fit_source IS NULL AND NOT {_HAS_WWPDB_FIT}
        THEN coalesce(density.labels[r.fit_reason], '{NO_EXPERIMENTAL_DATA_REASON}')
    END""",
}


def _format_names(template: str, names: Iterable[str]) -> str:
    return ", ".join(map(template.format, names))


_SUMMARY_FRAGMENTS = {
    "cached_entry_columns": ", ".join(tables.cached_entries.c.keys()),
    "metrics": ", ".join(tables.METRIC_NAMES),
    "provenance": ", ".join(tables.PROVENANCE_TYPES),
    "metric_sums": _format_names(
        "count({0})::integer, sum({0}::double precision)", tables.AVERAGED_NAMES
    ),
    "label_indices": _format_names(
        "dense_rank() OVER (ORDER BY {0}) - 1 AS {0}_index", tables.PACKED_LABEL_NAMES
    ),
    "packed_numbers": _format_names(
        "string_agg(float4send(coalesce({0}::real, 'NaN')), '')", tables.PACKED_NUMBER_NAMES
    ),
    "packed_label_indices": _format_names(
        "string_agg(int2send({0}_index::smallint), '')", tables.PACKED_LABEL_NAMES
    ),
    "label_lists": _format_names("json_agg(DISTINCT {0} ORDER BY {0})", tables.PACKED_LABEL_NAMES),
}


def expand_placeholders(definition: str) -> str:
    """Return the SQL of a view's `definition`, with its placeholders filled by `str.format`."""
    leading, trailing = (
        RESIDUE_ROW_FIELDS[:_ENTRY_COLUMNS_INDEX],
        RESIDUE_ROW_FIELDS[_ENTRY_COLUMNS_INDEX:],
    )
    fragments = {
        "leading_residue_columns": ", ".join(leading),
        "trailing_residue_columns": ", ".join(trailing),
        "leading_residue_expressions": _build_residue_columns(leading),
        "trailing_residue_expressions": _build_residue_columns(trailing),
        "check_run_joins": "\n".join(
            f"LEFT JOIN check_runs AS {name} ON ({name}.entry_id, {name}.name) = (e.id, '{name}')"
            for name in (check.name for check in _CHECKS_WITH_COLUMNS)
        ),
        "finding_priority": str(_FINDING_PRIORITY),
        **_SUMMARY_FRAGMENTS,
    }
    return definition.format_map(fragments)


def _build_residue_columns(names: Iterable[str]) -> str:
    """Return the select list of `residue_versions` for the columns `names`."""
    expressions = {}
    for check in _CHECKS_WITH_COLUMNS:
        if check.parameter_set_column:
            expressions[check.parameter_set_column] = f"{check.name}.parameters"
        for name in (definition.name for definition in check.columns if definition.type == "label"):
            label = f"{check.name}.labels[r.{name}]"
            reason = f"coalesce({label}, not_scored_yet({check.name}.version))"
            expressions[name] = reason if name.endswith("_reason") else label
    expressions |= _SPECIAL_RESIDUE_EXPRESSIONS
    return ", ".join(f"{expressions.get(name, f'r.{name}')} AS {name}" for name in names)


def _build_dense_rank(partition_keys: list[Any], sort_keys: list[Any]) -> ColumnElement[int]:
    return cast(func.dense_rank().over(partition_by=partition_keys, order_by=sort_keys), Integer)


_EFFECTIVE_SEVERITY = func.finding_severity(*map(column, ("severity", "density_support", "shift")))
_FINDING_PRIORITY = compute_priority(
    func.array_position(postgresql.array(SEVERITIES), _EFFECTIVE_SEVERITY, type_=Integer),
    column("kind"),
    cast(column("chain").is_not(None), Integer),
    cast(column("size"), Double),
    column("first_number"),
    is_unsupported=cast(column("density_support").is_not_distinct_from("unsupported"), Integer),
    floor=func.floor,
    dense_rank=_build_dense_rank,
).compile(dialect=postgresql.dialect(), compile_kwargs={"literal_binds": True})  # type: ignore[no-untyped-call]
