"""The report, the subject and the source file of a stored entry, for `valdb.Archive`."""

from typing import TYPE_CHECKING, Any

from valdb.checks.declarations import ANOMALY_CUTOFF
from valdb.postgres.queries import AnyConnection
from valdb.report.model import Report
from valdb.report.peers import add_peer_statistics
from valdb.report.stored_entries import load_entry_source, load_unranked_report
from valdb.runtime.output import (
    MMCIF_EXTENSIONS,
    PDB_EXTENSIONS,
    Destination,
    has_content,
    open_output,
)

if TYPE_CHECKING:
    from valdb.report.subject import Subject


def load_report(
    connection: AnyConnection,
    entry: str,
    cutoff: float | None,
    version: int | None,
    options: dict[str, Any],
) -> Report:
    """Return the ranked report of `entry`, rescored if `options` of `valdb.assess` require it."""
    stored_report = _load_stored_report(connection, entry, cutoff, version)
    if _needs_rescoring(stored_report, options):
        return _rescore_entry(connection, stored_report, options).report
    return add_peer_statistics(connection, stored_report)


def load_subject(
    connection: AnyConnection,
    entry: str,
    cutoff: float | None,
    version: int | None,
    options: dict[str, Any],
) -> "Subject":
    """Return the result of `load_report` with the stored file."""
    from valdb.report import archive_assessment

    stored_report = _load_stored_report(connection, entry, cutoff, version)
    if _needs_rescoring(stored_report, options):
        return _rescore_entry(connection, stored_report, options)
    return archive_assessment.load_subject(
        connection, add_peer_statistics(connection, stored_report)
    )


def write_source_file(
    connection: AnyConnection,
    name: str,
    output: Destination,
    version: int | None = None,
    *,
    force: bool = False,
) -> None:
    """Write the source file of entry `name` unchanged: gzip stays gzip, whatever `output` is."""
    content = load_entry_source(connection, name, version)
    if has_content(output, content):
        return
    with open_output(
        output, MMCIF_EXTENSIONS + PDB_EXTENSIONS, compress=False, force=force
    ) as file:
        file.write(content)


def _load_stored_report(
    connection: AnyConnection, entry: str, cutoff: float | None, version: int | None
) -> Report:
    return load_unranked_report(
        connection, entry, ANOMALY_CUTOFF if cutoff is None else cutoff, version
    )


def _needs_rescoring(stored_report: Report, options: dict[str, Any]) -> bool:
    """Return whether `options` request different scores from those of `stored_report`."""
    if options.keys() != {"model"}:
        return bool(options)
    from valdb.qmeanbrane import load_model

    return load_model(options["model"]).name != stored_report.qmeanbrane_model


def _rescore_entry(
    connection: AnyConnection, stored_report: Report, options: dict[str, Any]
) -> "Subject":
    from valdb.report.archive_assessment import rescore_subject
    from valdb.report.subject import Subject

    source = load_entry_source(connection, stored_report.entry, stored_report.version)
    return rescore_subject(connection, Subject(stored_report, source), **options)
