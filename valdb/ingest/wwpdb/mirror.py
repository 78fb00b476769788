"""Download of entries, their data and reports, and inventories from wwPDB or a copy of it."""

import json
import os
import posixpath
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from sqlalchemy import Connection

from valdb.errors import TemporaryError, ValdbError, prefix_errors
from valdb.formats.files import decode_text, read_file_bytes
from valdb.formats.identifiers import parse_id_from_file_name, parse_pdb_id, to_extended_id
from valdb.ingest.result import IngestResult
from valdb.ingest.storage import StorageOptions, store_structure_file
from valdb.ingest.validation_reports import store_validation_report
from valdb.ingest.wwpdb.download_cache import DownloadCache
from valdb.ingest.wwpdb.http_client import FetchedFile, MirrorHttpClient

MIRROR_VARIABLE = "VALDB_MIRROR"
WWPDB_URL = "https://files.wwpdb.org"

_RELEASED_INVENTORY_PATH = "holdings/released_structures_last_modified_dates.json.gz"
_REMOVED_INVENTORY_PATH = "holdings/all_removed_entries.json.gz"
_INTEGRATIVE_INVENTORY_PATHS = (
    f"pub/pdb_ihm/{_RELEASED_INVENTORY_PATH}",
    f"pub/wwpdb/pdb_ihm/{_RELEASED_INVENTORY_PATH}",
)  # one per layout


MAX_CONNECTIONS = 8  # per command or worker


class RemovedEntry(NamedTuple):
    successors: list[str]
    moved_to: str | None
    """The repository that the entry was transferred to, with its accession code."""

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Parse one `record` of all_removed_entries.json."""
        superseded_by = record.get("superseded_by") or []
        successor_ids = (
            superseded_by.replace(",", " ").split()
            if isinstance(superseded_by, str)
            else superseded_by
        )
        repository = record.get("remote_repository_name") or "another repository"
        code = record.get("remote_accession_code")
        moved_to = f"{repository} as {code}" if code else repository
        successors = [name for name in map(parse_pdb_id, successor_ids) if name]
        return cls(successors, moved_to if record.get("status_code") == "TRSF" else None)


class MirrorLayout(NamedTuple):
    root: str
    """Relative to the root of the host."""
    entries: str
    coordinates: str
    validation: str
    structure_factors: str
    """Relative to `entries`, as `coordinates` is."""
    emdb: str
    """The directory of EMDB's entries, relative to `root`."""


_CURRENT_LAYOUT = MirrorLayout(
    "pub/pdb/",
    "data/structures/divided/mmCIF/",
    "{hash}/{short}.cif.gz",
    "validation_reports/{hash}/{short}/{short}_validation.xml.gz",
    "../structure_factors/{hash}/r{short}sf.ent.gz",
    "../emdb/structures/",
)
_LAYOUT_FROM_2027 = MirrorLayout(
    "pub/wwpdb/pdb/",
    "data/entries/",
    "{hash}/{long}/structures/{long}.cif.gz",
    "data/entries/{hash}/{long}/validation_reports/{long}_validation.xml.gz",
    "{hash}/{long}/structures/{long}-sf.cif.gz",
    "../../emdb/structures/",
)


class EntryFiles(NamedTuple):
    content: bytes
    report: bytes | None
    modified: float | None = None


class Mirror:
    """A source of wwPDB files, whose directory layout is detected on first use.

    `location` is the root of a host, the directory that contains data/ and holdings/, or a local
    copy of only the coordinates directory.
    """

    def __init__(self, location: str) -> None:
        self.directory = Path(location) if location.startswith("/") else None
        self._client = None if self.directory else MirrorHttpClient(location)
        self._fetch = self._client.fetch_file if self._client else self._read_local_file
        host_layouts = [_CURRENT_LAYOUT, _LAYOUT_FROM_2027]
        rootless_layouts = [layout._replace(root="") for layout in host_layouts]
        self._layouts = (
            rootless_layouts + host_layouts
            if urlsplit(location).path.strip("/")
            else host_layouts + rootless_layouts
        )
        if self.directory:
            self._layouts += [layout._replace(entries="") for layout in rootless_layouts]
        self._is_layout_known = False
        # Fetched once a day, not for each unknown ID; a worker runs for weeks.
        self._fetch_absence_inventories = lru_cache(1)(
            lambda day: (self.fetch_removed_entries() or {}, self.fetch_integrative_ids())
        )

    def fetch_entry(self, name: str, *, validation: bool) -> EntryFiles:
        fields, fetched_file = _build_path_fields(name), self._fetch_coordinates(name)
        if fetched_file is None:
            raise self._build_missing_entry_error(name)
        layout = self._layouts[0]
        report = validation and self._fetch(layout.root + layout.validation.format(**fields))
        return EntryFiles(
            fetched_file.content, report.content if report else None, fetched_file.modified
        )

    def fetch_data_file(self, name: str, emdb_id: str | None, cache: DownloadCache) -> Path | None:
        """Return the map `emdb_id`, or else the structure factors of `name`; None if absent.

        A remote file is stored in `cache`. That of a local mirror is used in place.
        """
        if self.directory and not self.directory.is_dir():
            raise ValdbError(f"{self.directory}: this worker cannot read the mirror's directory.")
        if not (self._is_layout_known or self._fetch_coordinates(name)):
            return None
        layout = self._layouts[0]
        structure_factors = layout.structure_factors.format(**_build_path_fields(name))
        path = (
            self._build_emdb_path(emdb_id, "map/emd_{}.map.gz")
            if emdb_id
            else posixpath.normpath(layout.root + layout.entries + structure_factors)
        )
        if self._client:
            return self._client.stream_file(path, partial(cache.store, posixpath.basename(path)))
        file = Path(self.directory or "", path)
        return file if file.is_file() else None

    def fetch_emdb_header(self, emdb_id: str) -> bytes | None:
        """Return the XML header of the map `emdb_id`. Call this after `fetch_data_file`."""
        header = self._fetch(self._build_emdb_path(emdb_id, "header/emd-{}.xml"))
        return header.content if header else None

    def fetch_released_entries(self) -> dict[str, int]:
        """Return the modification time of each released entry, in Unix seconds."""
        inventory = self._fetch_inventory(_RELEASED_INVENTORY_PATH, _parse_iso_timestamp)
        if inventory is None and self.directory:
            inventory = self._scan_modification_times(self.directory)
        if not inventory:
            raise ValdbError(
                f"the mirror's {_RELEASED_INVENTORY_PATH} is missing or empty, "
                "so nothing was changed. Check the --mirror, or try again later."
            )
        return inventory

    def fetch_removed_entries(self) -> dict[str, RemovedEntry] | None:
        """Return the entries removed from the PDB, or None if the mirror lacks that inventory."""
        return self._fetch_inventory(_REMOVED_INVENTORY_PATH, RemovedEntry.from_record)

    def fetch_integrative_ids(self) -> set[str]:
        """Return the IDs in PDB-IHM, if the mirror has them. Only error messages use these."""
        for path in _INTEGRATIVE_INVENTORY_PATHS:
            with suppress(ValdbError):
                if fetched_file := self._fetch(path):
                    return set(_parse_inventory(fetched_file, _parse_iso_timestamp))
        return set()

    def _fetch_coordinates(self, name: str) -> FetchedFile | None:
        fields = _build_path_fields(name)
        return self._fetch_from_any_layout(
            lambda layout: layout.entries + layout.coordinates.format(**fields)
        )

    def _build_emdb_path(self, emdb_id: str, template: str) -> str:
        layout, file = self._layouts[0], template.format(emdb_id.removeprefix("EMD-"))
        return posixpath.normpath(f"{layout.root}{layout.emdb}{emdb_id}/{file}")

    def _build_missing_entry_error(self, name: str) -> ValdbError:
        try:
            return ValdbError(
                describe_missing_entry(name, *self._fetch_absence_inventories(date.today()))
            )
        except TemporaryError:
            return ValdbError(describe_missing_entry(name, {}, ()))

    def _fetch_from_any_layout(
        self, build_path: Callable[[MirrorLayout], str]
    ) -> FetchedFile | None:
        """Return the file at `build_path(layout)` for the first layout that has it, or None.

        Errors are deferred, because some servers return one instead of 404 for the wrong layout.
        """
        errors = []
        for layout in self._layouts:
            try:
                fetched_file = self._fetch(layout.root + build_path(layout))
            except ValdbError as error:
                errors.append(error)
                if self._is_layout_known:
                    break
                continue
            if fetched_file:
                self._layouts.sort(key=lambda other: other != layout)
                self._is_layout_known = True
                return fetched_file
        if errors:
            raise errors[0]
        return None

    def _fetch_inventory(
        self, path: str, parse_record: Callable[[Any], Any]
    ) -> dict[str, Any] | None:
        with prefix_errors(path):
            fetched_file = self._fetch_from_any_layout(lambda layout: path)
            self._is_layout_known = False  # both layouts keep their inventories here
            return None if fetched_file is None else _parse_inventory(fetched_file, parse_record)

    def _read_local_file(self, path: str) -> FetchedFile | None:
        file = Path(self.directory or "", path)
        with prefix_errors(file):
            return (
                FetchedFile(read_file_bytes(file), file.stat().st_mtime) if file.is_file() else None
            )

    def _scan_modification_times(self, directory: Path) -> dict[str, int]:
        """Return an inventory from the file times in `directory`, which rsync preserves."""
        for layout in self._layouts:
            pattern = layout.coordinates.format(hash="??", short="*", long="*")
            files = (directory / layout.root / layout.entries).glob(pattern)
            named_files = ((parse_id_from_file_name(file.name), file) for file in files)
            if modification_times := {
                name: int(file.stat().st_mtime) for name, file in named_files if name
            }:
                return modification_times
        return {}


def describe_missing_entry(
    name: str, removed: Mapping[str, RemovedEntry], integrative: Container[str]
) -> str:
    """Return an error message that says why the mirror lacks `name`, and what to use instead."""
    remedy = "Download it there, and ingest the file."
    if name in integrative:
        return f"{name}: an integrative model, which wwPDB distributes in PDB-IHM. {remedy}"
    if name not in removed:
        return f"{name}: no such file here, and the mirror has no entry of this ID. Check it."
    if removed[name].moved_to:
        return f"{name}: moved from the PDB to {removed[name].moved_to}. {remedy}"
    successors, current = removed[name].successors, _find_current_successors(name, removed)
    if not successors:
        return f"{name}: obsolete; it was withdrawn from the PDB with no successor."
    superseded = f"{name}: obsolete, superseded by {', '.join(successors)}"
    if not current:
        return f"{superseded}, which left the PDB too, with no successor."
    removed_successors = ", ".join(successor for successor in successors if successor in removed)
    removal_note = f"; {removed_successors} left the PDB too" if removed_successors else ""
    return f"{superseded}{removal_note}. Ingest {', '.join(current)} instead."


def resolve_mirror_location(mirror: str | os.PathLike[str] | None) -> str:
    """Return the URL or absolute directory of `mirror`; by default $VALDB_MIRROR or wwPDB."""
    location = os.fspath(mirror or os.environ.get(MIRROR_VARIABLE, "").strip() or WWPDB_URL)
    scheme, separator, remainder = location.partition("://")
    if scheme.lower() in ("http", "https") and remainder.partition("/")[0]:
        return location
    directory = Path(
        unquote(remainder) if separator and scheme == "file" else location
    ).expanduser()
    if not directory.is_dir():
        raise ValdbError(f"{location}: a mirror is an http(s) URL or a directory; this is neither.")
    return str(directory.resolve())


def open_mirror(location: str) -> "Mirror":
    return _get_cached_mirror(location, os.getpid())


def download_entry(
    connection: Connection, name: str, location: str, validation: bool, options: StorageOptions
) -> IngestResult:
    files = open_mirror(location).fetch_entry(name, validation=validation)
    return store_deposited_entry(connection, name, files, options)


def store_deposited_entry(
    connection: Connection, name: str, files: EntryFiles, options: StorageOptions
) -> IngestResult:
    """Store `files` as the PDB entry `name`. An invalid report gives only a warning."""
    path = PurePath(f"{name}.cif.gz")
    result = store_structure_file(
        connection, files.content, path, replace(options, from_wwpdb=True)
    )
    if result.entry != (options.name or name):
        raise ValdbError("the mirror's file holds another entry. Try another --mirror.")
    if files.report is None:
        return result
    try:
        with connection.begin_nested():
            store_validation_report(connection, files.report, path, result.entry)
    except ValdbError as error:
        return replace(result, message=f"{name}: stored without its validation report: {error}")
    return result


def _build_path_fields(name: str) -> dict[str, str]:
    return {"short": name, "long": to_extended_id(name), "hash": name[-3:-1]}


def _find_current_successors(name: str, removed: Mapping[str, RemovedEntry]) -> list[str]:
    """Return the direct and indirect successors of `name` that are not in `removed`."""
    lineage = [name]
    for entry in lineage:  # breadth-first search: the loop appends to the list
        if entry in removed:
            lineage += [
                successor for successor in removed[entry].successors if successor not in lineage
            ]
    return [entry for entry in lineage if entry not in removed]


@cache
def _get_cached_mirror(location: str, pid: int) -> "Mirror":
    """Return one `Mirror` per `location` and `pid`: forked processes cannot share a connection."""
    return Mirror(location)


def _parse_inventory(inventory: FetchedFile, parse_record: Callable[[Any], Any]) -> dict[str, Any]:
    try:
        records = json.loads(decode_text(inventory.content)).items()
        return {
            name: parse_record(record) for key, record in records if (name := parse_pdb_id(key))
        }
    except (ValueError, TypeError, AttributeError):
        raise TemporaryError(
            "this inventory is truncated or corrupt, so nothing was changed. Try it later."
        ) from None


def _parse_iso_timestamp(iso_time: str) -> int:
    time = datetime.fromisoformat(iso_time)
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())
