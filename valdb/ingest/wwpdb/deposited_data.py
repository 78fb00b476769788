"""`--density`: download the map or reflections of a stored PDB entry, and store its fit."""

import math
from dataclasses import replace
from xml.etree import ElementTree

from sqlalchemy import Connection, Engine

from valdb.archive import data_files, entry_rows, entry_storage
from valdb.archive.data_files import DataRecord
from valdb.archive.entry_rows import EntryRow
from valdb.archive.stale_conditions import build_download_condition
from valdb.checks.experimental_data import DataKind, ExperimentalData
from valdb.errors import TemporaryError, ValdbError, convert_exception
from valdb.ingest.result import IngestResult
from valdb.ingest.scoring import replace_fit
from valdb.ingest.storage import IngestRequest
from valdb.ingest.wwpdb.download_cache import DownloadCache, OverBudgetError
from valdb.ingest.wwpdb.mirror import Mirror, open_mirror, resolve_mirror_location
from valdb.postgres.connection import open_snapshot, open_transaction
from valdb.postgres.urls import redact_password

_CONTOUR_LEVEL_PATH = "map/contour_list/contour/level"
_RESOLUTION_PATH = ".//final_reconstruction/resolution"


def add_deposited_fit(
    engine: Engine, stored: IngestResult, request: IngestRequest, *, is_sync: bool = False
) -> IngestResult:
    """Fit the entry of `stored` to its deposited data, and return the result of both steps.

    The entry is already committed, so a failed download does not lose it. No transaction is open
    during the download. Unless `is_sync` is true, data that were recorded as absent or invalid are
    requested again.
    """
    name = str(stored.entry)
    location = request.mirror or resolve_mirror_location(None)
    mirror_label = redact_password(location)
    budget_bytes = request.resolve_budget_bytes()
    with open_snapshot(engine) as connection:
        entry = entry_rows.require_entry(connection, name)
        record = data_files.load_data_record(connection, entry.id)
        condition = build_download_condition(mirror_label, budget_bytes)
        (is_due,) = entry_rows.evaluate_conditions(connection, entry, [condition])
    if not entry.pdb_id:
        return stored.add_message(f"{name}: a local model, so --density has nothing to download.")
    if record and not record.mirror:
        message = f"{name}: its fit to {record.file_name} is kept; --density does not replace it."
        return stored if is_sync else stored.add_message(message)
    if not (is_due or (record and record.reason and not is_sync)):
        return stored
    with DownloadCache.from_environment(budget_bytes) as cache:
        try:
            record, data = _fetch_data(open_mirror(location), entry, cache, mirror_label)
        except (ValdbError, OSError) as error:
            raise _build_download_error(name, error) from error
        with open_transaction(engine) as connection:
            fitted = _store_fit(connection, entry, record, data, request)
    status = fitted.status if stored.status == "unchanged" else stored.status
    return replace(stored, status=status).add_message(fitted.message)


def parse_emdb_header(content: bytes | None) -> tuple[float | None, float | None]:
    """Return the resolution and the contour level in EMDB's XML header; None where it has none."""
    try:
        root = ElementTree.fromstring(content or b"<emd/>")
    except ElementTree.ParseError:
        raise TemporaryError("its EMDB header is truncated or corrupt. Try again later.") from None
    if root.tag.lower().endswith("html"):
        raise TemporaryError("the mirror sent a page, not its EMDB header. Try again later.")
    resolution, level = (
        _parse_number(root.findtext(path)) for path in (_RESOLUTION_PATH, _CONTOUR_LEVEL_PATH)
    )
    return resolution, level


def _select_data_kind(entry: EntryRow) -> DataKind | None:
    """Return the kind of deposited data that valdb can fit `entry` to, if any."""
    method = entry.method or ""
    if entry.emdb_id and "CRYSTALLOGRAPHY" not in method:
        return "map"
    return "reflections" if "X-RAY" in method or not method else None


def _fetch_data(
    mirror: Mirror, entry: EntryRow, cache: DownloadCache, mirror_label: str
) -> tuple[DataRecord, ExperimentalData | None]:
    """Return the record and the data of `entry`, or a record that says why it has no data."""
    kind = _select_data_kind(entry)
    absent = DataRecord(kind, mirror=mirror_label)
    if kind is None:
        return absent._replace(reason="it is no X-ray structure, and names no EMDB map."), None
    try:
        path = mirror.fetch_data_file(entry.name, entry.emdb_id if kind == "map" else None, cache)
    except OverBudgetError as error:
        return absent._replace(size_bytes=error.size_bytes, reason=str(error)), None
    if path is None:
        missing = f"map {entry.emdb_id}" if kind == "map" else "structure factors for it"
        return absent._replace(reason=f"the mirror has no {missing}."), None
    data = ExperimentalData(kind, path)
    if kind == "map":
        resolution, level = parse_emdb_header(mirror.fetch_emdb_header(entry.emdb_id))
        data = replace(data, resolution=entry.resolution or resolution, contour_level=level)
    return DataRecord.from_data(data, mirror_label), data


def _store_fit(
    connection: Connection,
    entry: EntryRow,
    record: DataRecord,
    data: ExperimentalData | None,
    request: IngestRequest,
) -> IngestResult:
    """Store `record` and the fit to `data`, unless `entry` changed during the download."""
    entry_storage.lock_entry_names(connection, entry.name)
    current = entry_rows.get_current_entry(connection, entry.name)
    previous = data_files.load_data_record(connection, entry.id)
    if not current or current.id != entry.id or (previous and not previous.mirror):
        return IngestResult("unchanged")
    if data:
        scoring = IngestRequest(request.scores).build_scoring_plan(connection)
        return replace_fit(connection, entry.name, scoring, data, record)
    if previous and previous.sha256 and not previous.reason:
        message = f"{entry.name}: its fit values are kept: {record.reason}"
        return IngestResult("unchanged", message=message)
    data_files.write_data_record(connection, entry.id, record)
    return IngestResult("unchanged", message=f"{entry.name}: no fit to data: {record.reason}")


def _build_download_error(name: str, error: Exception) -> ValdbError:
    """Return `error` as one that says that entry `name` is stored, and keep it retryable."""
    message = f"{name}: stored, but its data were not downloaded: {convert_exception(error)}"
    if isinstance(error, TemporaryError):
        return TemporaryError(message, error.retry_after_seconds)
    return ValdbError(message)


def _parse_number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None
