"""`valdb.Archive`, the interface to the archive for Python programs and for the commands.

Each method imports what it needs: a query loads neither NumPy nor SQLAlchemy, and only a method
that runs checks loads Numba.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from valdb.api.service import AnyPath, ArchiveService
from valdb.errors import UsageError
from valdb.jobs import job_queue
from valdb.postgres import user_queries

if TYPE_CHECKING:
    from valdb import hbos
    from valdb.archive.datasets import ChainSelection
    from valdb.archive.installed_contours import ContoursChoice
    from valdb.checks.experimental_data import DataOptions
    from valdb.formats.restraints import RestraintSources
    from valdb.ingest.result import IngestResultList, ProgressCallback
    from valdb.report.diff import ModelDiff
    from valdb.report.diff_archive import ModelFile
    from valdb.report.model import Report
    from valdb.report.subject import Subject
    from valdb.runtime.output import Destination
    from valdb.statistics.trends import Trends
    from valdb.stereochemistry.contours import Contours
    from valdb.structure.structure import Structure


class Archive(ArchiveService):
    """The archive: stored entries, their scores and the job queue, in PostgreSQL.

    As a context manager, it closes its connections on exit. A method that needs the server raises
    `DatabaseError` if the server fails, and one that names a missing entry raises `NotFoundError`.

    Args:
        url: A PostgreSQL URL. By default VALDB_DATABASE_URL, else the embedded server in
            VALDB_HOME, which is started if necessary.

    Raises:
        ValdbError: If the archive needs `valdb db upgrade`, or a newer valdb.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def ingest(
        self,
        *sources: AnyPath | Iterable[AnyPath],
        scores: Collection[str] | None = None,
        name: str | None = None,
        prefix: str = "",
        pdb: bool = False,
        replace: bool = False,
        metadata: AnyPath | None = None,
        membrane_class: str | None = None,
        model: AnyPath | None = None,
        restraints: RestraintSources = None,
        mirror: AnyPath | None = None,
        validation: bool = False,
        density: bool = False,
        disk_budget: float | None = None,
        queue: bool = False,
        watch: bool = False,
        jobs: int | None = None,
        progress: ProgressCallback | None = None,
        **data_options: Unpack[DataOptions],
    ) -> IngestResultList:
        """Store and score `sources`, as `valdb ingest` does.

        Args:
            sources: Files, directories, zip files and PDB IDs, or iterables of them.
            scores: The names of the checks to run; by default, all.
            name: The name under which one file is stored as a local model.
            prefix: Store each local model as `prefix/NAME`.
            pdb: Store files as the PDB entries that they are named for.
            replace: Let a file replace a PDB entry, or a local model of another protein.
            metadata: A CSV or TSV table of the methods, resolutions and dates that files omit.
            membrane_class: As in `valdb.assess`.
            model: As in `valdb.assess`.
            restraints: As in `valdb.assess`. The entries keep the dictionaries.
            mirror: The host, URL or directory from which PDB IDs are downloaded.
            validation: Also download wwPDB's validation reports.
            density: Also download each PDB entry's map or reflections, and check the fit.
            disk_budget: The space for those downloads, in GB.
            queue: Leave the work to workers.
            watch: Ingest the new files of the directories `sources`, until KeyboardInterrupt.
            jobs: The number of processes; by default, one for each core.
            progress: Called with each result and the total count.
            data_options: `map` or `reflections` and their options, as in `valdb.assess`.

        Returns:
            An `IngestResultList`. An invalid source gives a failed result, not an exception.

        Raises:
            UsageError: If options contradict each other.
        """
        from valdb.archive.scoring_inputs import retain_scoring_inputs
        from valdb.checks.experimental_data import ExperimentalData
        from valdb.formats.restraints import exclude_dictionaries, load_restraints
        from valdb.ingest.spreadsheets import read_metadata_table
        from valdb.ingest.storage import IngestRequest
        from valdb.qmeanbrane import load_model

        data = ExperimentalData.from_options(**data_options)
        if data and watch:
            raise UsageError(f"--{data.kind} belongs to one model, so --watch cannot take it.")
        metadata_table = read_metadata_table(Path(metadata), prefix) if metadata else {}
        mirror_location = fspath(mirror) if mirror else None
        if density:  # resolved here, because a worker has another environment
            from valdb.ingest.wwpdb.mirror import resolve_mirror_location

            mirror_location = resolve_mirror_location(mirror)
        dictionaries = load_restraints(restraints)
        parameters = None if model is None else load_model(model)
        with retain_scoring_inputs(self.engine, parameters, dictionaries) as (
            model_key,
            dictionary_keys,
        ):
            request = IngestRequest(
                self._list_check_names(scores),
                model_key,
                membrane_class,
                name,
                replace,
                metadata_table,
                mirror_location,
                validation,
                pdb,
                prefix,
                dictionary_keys,
                data.to_json() if data else {},
                density,
                disk_budget,
            )
            pipeline = self._create_pipeline(request, jobs, queue)
            if not watch:
                models = exclude_dictionaries(list(_flatten_sources(sources)), dictionaries)
                return pipeline.ingest_sources(models, progress)
            from valdb.ingest.directory_watcher import watch_directories

            return watch_directories(pipeline, list(map(Path, _flatten_sources(sources))), progress)

    def score(
        self,
        *entries: str,
        scores: Collection[str] | None = None,
        membrane_class: str | None = None,
        model: AnyPath | None = None,
        queue: bool = False,
        jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> IngestResultList:
        """Recompute the missing or stale `scores` of `entries`, by default of all entries.

        Each entry keeps its class and model, unless `membrane_class` or `model` is given. The
        keywords and the returned `IngestResultList` are as in `ingest`.
        """
        from valdb.archive.scoring_inputs import retain_scoring_inputs
        from valdb.ingest.storage import IngestRequest
        from valdb.qmeanbrane import load_model

        parameters = None if model is None else load_model(model)
        with retain_scoring_inputs(self.engine, parameters) as (model_key, _):
            request = IngestRequest(self._list_check_names(scores), model_key, membrane_class)
            pipeline = self._create_pipeline(request, jobs, queue)
            return pipeline.score_entries(entries or None, progress)

    def remove(self, *entries: str, latest_only: bool = False) -> int:
        """Remove all versions of `entries`, or with `latest_only` the latest. Return the count."""
        from valdb.archive import entry_storage
        from valdb.archive.cross_entry_findings import refresh_cross_entry_findings
        from valdb.archive.scoring_inputs import delete_unused_scoring_inputs
        from valdb.formats.identifiers import normalize_entry_name
        from valdb.postgres.connection import open_transaction

        with open_transaction(self.engine) as connection:
            names = sorted(set(map(normalize_entry_name, entries)))
            job_queue.cancel_scoring_jobs(connection, names)
            removed_count = sum(
                entry_storage.remove_entry(connection, name, latest_only=latest_only)
                for name in names
            )
        delete_unused_scoring_inputs(self.engine)
        refresh_cross_entry_findings(self.engine)
        return removed_count

    def report(
        self,
        entry: str,
        *,
        cutoff: float | None = None,
        version: int | None = None,
        membrane_class: str | None = None,
        model: AnyPath | None = None,
        reference: hbos.HbosReference | None = None,
        contours: ContoursChoice = None,
        restraints: RestraintSources = None,
        against: Structure | AnyPath | None = None,
        **data_options: Unpack[DataOptions],
    ) -> Report:
        """Return the `Report` of `entry`, from its stored scores and with its percentiles.

        The other keywords are those of `valdb.assess`. With any but `cutoff` and `against`, the
        stored file is scored again, and nothing is stored.

        Args:
            entry: A PDB ID, the name of a local model, or either with a version, as NAME@2.
            cutoff: The HBOS score above which a residue is an anomaly; by default, 10.
            version: The version, from 1; by default, the current one.
            against: A structure, a file or an entry, with which the register is compared.

        Raises:
            NotFoundError: If the archive lacks `entry` or `version`.
        """
        from valdb.api import stored_entries

        options = self._resolve_scoring_options(
            membrane_class, model, reference, contours, restraints, data_options
        )
        if against is not None:
            return self.subject(
                entry, cutoff=cutoff, version=version, against=against, **options
            ).report
        with self._sessions.open_snapshot() as connection:
            return stored_entries.load_report(connection, entry, cutoff, version, options)

    def has_entry(self, entry: str) -> bool:
        """Return whether the archive has an entry named `entry`."""
        from valdb.archive.entry_rows import find_entry

        with self._sessions.open_snapshot() as connection:
            return find_entry(connection, entry) is not None

    def subject(
        self,
        entry: str,
        *,
        membrane_class: str | None = None,
        model: AnyPath | None = None,
        reference: hbos.HbosReference | None = None,
        contours: ContoursChoice = None,
        restraints: RestraintSources = None,
        against: Structure | AnyPath | None = None,
        cutoff: float | None = None,
        version: int | None = None,
        **data_options: Unpack[DataOptions],
    ) -> Subject:
        """Return `report(entry, ...)` with the stored file, as a `Subject`."""
        from valdb.api import stored_entries

        options = self._resolve_scoring_options(
            membrane_class, model, reference, contours, restraints, data_options
        )
        with self._sessions.open_snapshot() as connection:
            subject = stored_entries.load_subject(connection, entry, cutoff, version, options)
        if against is None:
            return subject
        from valdb.report.register_evidence import compare_register_against

        report = compare_register_against(
            subject.report, subject.structure, self._resolve_structure(against)
        )
        return dataclasses.replace(subject, report=report, parsed_file=subject.file)

    def _resolve_scoring_options(
        self,
        membrane_class: str | None,
        model: AnyPath | None,
        reference: hbos.HbosReference | None,
        contours: ContoursChoice,
        restraints: RestraintSources,
        data_options: DataOptions,
    ) -> dict[str, Any]:
        """Return the arguments that were given, loaded, as keywords of `valdb.assess`."""
        from valdb.checks.experimental_data import ExperimentalData
        from valdb.formats.restraints import load_restraints

        data = ExperimentalData.from_options(**data_options)
        options = {
            "membrane_class": membrane_class,
            "model": model,
            "reference": reference,
            "contours": None if contours is None else self.load_contours(contours),
            "restraints": load_restraints(restraints) or None,
            **(data.to_options() if data else {}),
        }
        return {name: value for name, value in options.items() if value is not None}

    def load_structure(self, entry: str) -> Structure:
        """Parse the stored file of `entry`, and attach the archive's metadata."""
        subject = self.subject(entry)
        return dataclasses.replace(subject.structure, metadata=subject.report.metadata)

    def assess(
        self,
        structure_or_path: Structure | AnyPath,
        *,
        against: Structure | AnyPath | None = None,
        **options: Any,
    ) -> Report:
        """Run `valdb.assess` with this archive's reference, contours and entries. Store nothing."""
        from valdb.archive import references
        from valdb.report.archive_assessment import assess_with_archive

        options["against"] = None if against is None else self._resolve_structure(against)
        with self._sessions.open_snapshot() as connection:
            options["contours"] = references.load_contours(connection, options.get("contours"))
            return assess_with_archive(connection, structure_or_path, **options)

    def diff(
        self,
        old: Structure | ModelFile | AnyPath,
        new: Structure | ModelFile | AnyPath,
        **options: Any,
    ) -> ModelDiff:
        """Run `valdb.diff` on files, entries or versions (NAME@2), with this archive's parameters.

        An entry is rescored if its stored results are of other parameters. Nothing is stored.
        """
        from valdb.api.diff import diff_in_archive, read_diff_target

        targets = read_diff_target(old), read_diff_target(new)
        with self._sessions.open_snapshot() as connection:
            return diff_in_archive(connection, *targets, **options)

    def _resolve_structure(self, structure_or_path: Structure | AnyPath) -> Structure:
        """Return `structure_or_path` itself, else the file, else the entry of that name."""
        from valdb.formats.reading import read
        from valdb.structure.structure import Structure

        if isinstance(structure_or_path, Structure):
            return structure_or_path
        return (
            read(structure_or_path)
            if Path(structure_or_path).is_file()
            else self.load_structure(fspath(structure_or_path))
        )

    def trends(
        self,
        *,
        split: date | None = None,
        cutoff: float | None = None,
        measures: Collection[str] | None = None,
        by_program: bool = False,
    ) -> Trends:
        """Compare the PDB entries deposited before `split` with the later ones. Return `Trends`.

        Args:
            split: The first date of the later period; by default, 2017-01-01.
            cutoff: The HBOS score above which a residue is an anomaly; by default, 10.
            measures: "anomalies", "errors", "warnings" or names of entry metrics; by default, all.
            by_program: Compare within each refinement program.
        """
        from valdb.statistics.trends import load_trends

        with self._sessions.open_snapshot() as connection:
            return load_trends(connection, split, cutoff, measures, by_program)

    def sql(self, query: str) -> list[dict[str, Any]]:
        """Run the read-only statement `query`, and return its rows as dictionaries.

        Raises:
            ValdbError: If `query` is invalid, or would write.
        """
        with self.stream(query) as (columns, rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]

    @contextmanager
    def stream(self, query: str) -> Iterator[user_queries.RowStream]:
        """Return a context manager that gives the column names of `query` and a row iterator."""
        with (
            self._query_sessions.open_snapshot() as connection,
            user_queries.stream_query(connection, query) as result,
        ):
            yield result

    def export_table(
        self, query: str, output: Destination, format: str | None = None, *, force: bool = False
    ) -> int:
        """Write a view or the result of a query, and return the row count.

        Args:
            query: The name of a view, or a read-only statement.
            output: A path or a binary stream.
            format: "csv", "tsv", "jsonl" or "parquet"; by default, from the extension of `output`.
            force: Replace any existing `output`, except an input.
        """
        from valdb.export.tables import export_table

        with self._query_sessions.open_snapshot() as connection:
            return export_table(connection, query, output, format, force=force)

    def export_source(
        self, entry: str, output: Destination, *, version: int | None = None, force: bool = False
    ) -> None:
        """Write the source file of `entry` to `output`, byte for byte."""
        from valdb.api import stored_entries

        with self._sessions.open_snapshot() as connection:
            stored_entries.write_source_file(connection, entry, output, version, force=force)

    def export_figure(self, name: str, output: Destination, *, force: bool = False) -> None:
        """Write the plot `name` (histogram, datasets or trend) to `output`, as SVG or PNG."""
        from valdb.export.archive_plots import export_figure

        with self._sessions.open_snapshot() as connection:
            export_figure(connection, name, output, force=force)

    def list_datasets(self) -> list[dict[str, Any]]:
        """Return a dictionary for each dataset, as `valdb dataset list` prints them."""
        from valdb.archive import datasets

        with self._sessions.open_snapshot() as connection:
            return datasets.list_datasets(connection)

    def add_dataset(
        self,
        name: str,
        *,
        ids: AnyPath | Iterable[str] | None = None,
        chains: ChainSelection = "distinct",
        **rule: Any,
    ) -> None:
        """Define the dataset `name`, by a list of entries or by a rule.

        Args:
            name: The name of the dataset in the views.
            ids: Names of entries, or a file that lists them.
            chains: The chains that statistics count: "distinct", "first" or "all".
            rule: `method`, `min_resolution` and `max_resolution` in Å, and the dates
                `deposited_from` and `deposited_to`. Limits are inclusive.
        """
        from valdb.archive import datasets
        from valdb.archive.entry_rows import list_matching_entries
        from valdb.archive.summary_cache import refresh_summary_cache
        from valdb.formats.identifiers import normalize_entry_name
        from valdb.ingest.spreadsheets import read_id_list

        with self._sessions.open_transaction() as connection:
            if isinstance(ids, str | PathLike):
                local_names = list_matching_entries(connection, "pdb_id IS NULL")
                ids = read_id_list(Path(ids), set(local_names))
            names = None if ids is None else list(map(normalize_entry_name, ids))
            datasets.add_dataset(connection, name, datasets.DatasetRule(**rule), names, chains)
        refresh_summary_cache(self.engine)

    def remove_dataset(self, name: str) -> None:
        """Remove the dataset `name`. Its entries stay in the archive."""
        from valdb.archive import datasets

        with self._sessions.open_transaction() as connection:
            datasets.remove_dataset(connection, name)

    def list_references(self) -> list[dict[str, Any]]:
        """Return a dictionary for each HBOS reference, as `valdb reference list` prints them."""
        from valdb.archive import references

        with self._sessions.open_snapshot() as connection:
            return references.list_references(connection)

    def build_reference(self, dataset: str, *, name: str | None = None) -> hbos.HbosReference:
        """Build an HBOS reference from `dataset`, and store it as `name`."""
        from valdb.ingest.reference_data import build_dataset_reference
        from valdb.postgres.connection import open_snapshot

        with open_snapshot(self.engine) as connection:
            reference = build_dataset_reference(connection, dataset, name or dataset)
        return self._add_reference(reference)

    def import_reference(self, directory: AnyPath, *, name: str) -> hbos.HbosReference:
        """Store the histogram tables in `directory` as the HBOS reference `name`."""
        from valdb.ingest.reference_data import read_reference_tables

        return self._add_reference(read_reference_tables(Path(directory), name))

    def use_reference(self, name: str) -> None:
        """Use the HBOS reference `name` from now on; `score` updates the stored entries."""
        from valdb.archive import references

        with self._sessions.open_transaction() as connection:
            references.set_active_reference(connection, name)

    def list_contours(self) -> list[dict[str, Any]]:
        """Return a dictionary for each set of contours that this archive has."""
        from valdb.archive import references

        with self._sessions.open_snapshot() as connection:
            return references.list_contours(connection)

    def load_contours(self, choice: ContoursChoice = None) -> Contours:
        """Return the contours that `choice` names, as `--contours`; by default, those in use."""
        from valdb.archive import references

        with self._sessions.open_snapshot() as connection:
            return references.load_contours(connection, choice)

    def build_contours(self, dataset: str, *, name: str | None = None) -> Contours:
        """Train contours on `dataset`, and store them with the label `name`."""
        from valdb.archive import references
        from valdb.ingest.reference_data import build_dataset_contours
        from valdb.postgres.connection import open_snapshot

        with open_snapshot(self.engine) as connection:
            contours = build_dataset_contours(connection, dataset, name or dataset)
        with self._sessions.open_transaction() as connection:
            references.add_contours(connection, contours)
        return contours

    def use_contours(self, name: str) -> str:
        """Use the contours `name` from now on, and return their full name. See `score`."""
        from valdb.archive import references

        with self._sessions.open_transaction() as connection:
            return references.set_active_contours(connection, name)

    def _add_reference(self, reference: hbos.HbosReference) -> hbos.HbosReference:
        """Store `reference`, and return it."""
        from valdb.archive import references

        with self._sessions.open_transaction() as connection:
            references.add_reference(connection, reference)
        return reference


def _flatten_sources(sources: Iterable[AnyPath | Iterable[AnyPath]]) -> Iterator[AnyPath]:
    for source in sources:
        yield from [source] if isinstance(source, str | PathLike) else source
