"""The Jinja environment that the single-file reports and the dashboard share."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from io import StringIO
from typing import Any

from isal import igzip
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from valdb.report.table_formats import to_json, write_csv
from valdb.report.terms import get_term

CHART_SCRIPTS = ("vendor/d3-7.9.2/d3.min.js", "vendor/plot-0.6.19/plot.umd.min.js", "charts.js")
VIEWER_SCRIPTS = (
    *CHART_SCRIPTS,
    "vendor/3dmol-2.5.5/3Dmol-min.js",
    "atoms.js",
    "density.js",
    "molecule.js",
    "tracks.js",
)

_STATIC_DIRECTORY = files("valdb.report") / "static"


@cache
def get_template_environment(*packages: str) -> Environment:
    """Return the autoescaping environment with the templates of `packages` and of valdb.report."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "valdb.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_cell": _format_cell,
        "encode_page_data": _encode_page_data,
        "csv_url": _build_csv_data_url,
        "encode_csv": _encode_csv,
        "csp_hash": _compute_csp_hash,
    }
    environment.globals |= {
        "chart_scripts": CHART_SCRIPTS,
        "viewer_scripts": VIEWER_SCRIPTS,
        "get_term": get_term,
        "read_static_file": _read_static_file,
        "valdb_version": version("valdb"),
    }
    return environment


def _format_cell(value: Any, decimals: int | None = None) -> str:
    """Return `value` as table text with `decimals` decimals, or a dash for None."""
    if value is None:
        return "–"
    return str(value) if decimals is None else f"{value:,.{decimals}f}".replace("-", "−")


def _encode_page_data(value: Any) -> str:
    """Return `value` as base64 gzipped JSON, safe in HTML, for `loadPageData` in charts.js."""
    return _compress(to_json(value).encode())


def _encode_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return `rows` as base64 gzipped CSV, for a table that is too large for a data URL."""
    return _compress(_format_csv(rows))


def _build_csv_data_url(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return `rows` as a CSV data URL, which works offline."""
    return f"data:text/csv;charset=utf-8;base64,{b64encode(_format_csv(rows)).decode()}"


def _compress(content: bytes) -> str:
    return b64encode(igzip.compress(content, 3, mtime=0)).decode()


def _format_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    buffer = StringIO()
    write_csv(buffer, list(rows[0]), (list(row.values()) for row in rows))
    return buffer.getvalue().encode(errors="replace")


def _compute_csp_hash(script: str) -> str:
    """Return the Content-Security-Policy hash source of the inline `script`."""
    return f"sha256-{b64encode(hashlib.sha256(script.encode()).digest()).decode()}"


def _read_static_file(name: str) -> str:
    return _STATIC_DIRECTORY.joinpath(*name.split("/")).read_text(encoding="utf-8")
