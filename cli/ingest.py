"""`valdb ingest`, `valdb score` and `valdb remove`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import valdb
from valdb.cli import options
from valdb.cli.console import log_results, print_result_summary, show_progress_bar
from valdb.cli.option_groups import DataOptionGroup, data_options

if TYPE_CHECKING:
    from valdb.ingest.result import IngestStatus


@click.command("ingest")
@click.argument(
    "sources",
    nargs=-1,
    required=True,
    metavar="SOURCE...",
    help='Files, directories, zip files, PDB IDs, or "-" for a list on stdin.',
)
@options.jobs_option
@options.scores_option
@click.option("--name", help="Store one file as this local model.")
@click.option("--prefix", default="", metavar="WORD", help="Store local models as WORD/NAME.")
@click.option(
    "--pdb", is_flag=True, help="These files are the PDB entries that they are named for."
)
@click.option("--replace", is_flag=True, help="Replace any entry of the same name.")
@click.option(
    "--metadata",
    type=options.PATH,
    metavar="TABLE",
    help="CSV or TSV with metadata that the files lack.",
)
@options.membrane_option
@options.model_option
@options.restraints_option
@options.mirror_option
@options.validation_option
@options.density_option
@options.disk_budget_option
@options.queue_option
@click.option("--watch", is_flag=True, help="Keep ingesting new files in these directories.")
@click.option("--json", is_flag=True, help="Print a row for each input.")
@data_options
def ingest_sources(
    sources: tuple[str, ...],
    group: DataOptionGroup,
    jobs: int | None,
    scores: str | None,
    name: str | None,
    prefix: str,
    pdb: bool,
    replace: bool,
    metadata: Path | None,
    membrane: str | None,
    model: str | None,
    restraints: tuple[Path, ...],
    mirror: str | None,
    validation: bool,
    density: bool,
    disk_budget: float | None,
    queue: bool,
    watch: bool,
    json: bool,
) -> None:
    """Store and score structures."""
    check_names = options.parse_name_list(scores)
    data_keywords = group.to_keywords()
    stdin_sources = _read_sources_from_stdin() if "-" in sources else []
    all_sources = [source for source in (*sources, *stdin_sources) if source not in ("-", "")]
    progress_context = log_results() if watch else show_progress_bar("Ingesting")
    with valdb.Archive() as archive, progress_context as progress:
        results = archive.ingest(
            all_sources,
            scores=check_names,
            name=name,
            prefix=prefix,
            pdb=pdb,
            replace=replace,
            metadata=metadata,
            membrane_class=membrane,
            model=model,
            restraints=restraints,
            mirror=mirror,
            validation=validation,
            density=density,
            disk_budget=disk_budget,
            queue=queue,
            watch=watch,
            jobs=jobs,
            progress=progress,
            **data_keywords,
        )
    if queue:
        print_result_summary(results, "queued", as_json=json)
    else:
        statuses: list[IngestStatus] = ["new", "unchanged", "replaced"]
        if results.counts["scored"]:  # stored entries with new --restraints or data
            statuses.append("scored")
        print_result_summary(results, *statuses, as_json=json)


def _read_sources_from_stdin() -> list[str]:
    """Return the sources on stdin: per line, one path, or PDB IDs separated by commas or spaces."""
    from valdb.formats.identifiers import parse_pdb_id

    sources: list[str] = []
    for line in (line.strip().removeprefix("\N{BYTE ORDER MARK}") for line in sys.stdin):
        tokens = line.replace(",", " ").split()
        sources += (
            tokens if all(map(parse_pdb_id, tokens)) and not os.path.lexists(line) else [line]
        )
    return sources


@click.command("score")
@click.argument("entries", nargs=-1, help="By default, all.")
@options.jobs_option
@options.scores_option
@options.membrane_option
@options.model_option
@options.queue_option
def score_entries(
    entries: tuple[str, ...],
    jobs: int | None,
    scores: str | None,
    membrane: str | None,
    model: str | None,
    queue: bool,
) -> None:
    """Compute the scores that are missing or stale."""
    check_names = options.parse_name_list(scores)
    if membrane and not entries:
        raise click.BadParameter("name the entries that it is for", param_hint="--membrane")
    with valdb.Archive() as archive, show_progress_bar("Scoring") as progress:
        results = archive.score(
            *entries,
            scores=check_names,
            membrane_class=membrane,
            model=model,
            queue=queue,
            jobs=jobs,
            progress=progress,
        )
    if queue:
        print_result_summary(results, "queued")
    else:
        print_result_summary(results, "scored", "unchanged")


@click.command("remove")
@click.argument("entries", nargs=-1, required=True)
@click.option(
    "--latest", is_flag=True, help="Remove only the latest version; restore the previous."
)
@click.option("--yes", is_flag=True, help="Skip the confirmation prompt.")
def remove_entries(entries: tuple[str, ...], latest: bool, yes: bool) -> None:
    """Remove entries that were ingested by mistake, with their files and scores."""
    if not yes and sys.stdin.isatty():
        scope = "the latest version" if latest else "every version"
        click.confirm(f"Remove {scope} of {', '.join(entries)} permanently?", abort=True, err=True)
    with valdb.Archive() as archive:
        removed_count = archive.remove(*entries, latest_only=latest)
    print(f"{removed_count} version{'' if removed_count == 1 else 's'} removed")
