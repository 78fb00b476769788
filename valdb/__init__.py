"""A validation archive for protein structures: `read`, `assess`, `compare` and `Archive`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from valdb.errors import ValdbError

if TYPE_CHECKING:
    from valdb.api.archive import Archive
    from valdb.api.batch import assess_many
    from valdb.api.contours import download_contours, import_contours, list_contours, use_contours
    from valdb.export.model_statistics import export_statistics
    from valdb.export.plots import export_tracks
    from valdb.export.structures import export_structure
    from valdb.formats.reading import read
    from valdb.report.assessment import assess
    from valdb.report.comparison import compare
    from valdb.report.diff import diff
    from valdb.structure.structure import Structure

__all__ = [
    "Archive",
    "Structure",
    "ValdbError",
    "assess",
    "assess_many",
    "compare",
    "diff",
    "download_contours",
    "export_statistics",
    "export_structure",
    "export_tracks",
    "import_contours",
    "list_contours",
    "read",
    "use_contours",
]

# Imported on first use: reading a file should not wait for the database libraries.
_MODULE_BY_EXPORT = {
    "Archive": "valdb.api.archive",
    "Structure": "valdb.structure.structure",
    "assess": "valdb.report.assessment",
    "assess_many": "valdb.api.batch",
    "compare": "valdb.report.comparison",
    "download_contours": "valdb.api.contours",
    "export_statistics": "valdb.export.model_statistics",
    "diff": "valdb.report.diff",
    "export_structure": "valdb.export.structures",
    "export_tracks": "valdb.export.plots",
    "import_contours": "valdb.api.contours",
    "list_contours": "valdb.api.contours",
    "read": "valdb.formats.reading",
    "use_contours": "valdb.api.contours",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'valdb' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
