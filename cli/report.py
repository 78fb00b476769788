"""`valdb report` and `valdb compare`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from valdb.cli import options
from valdb.cli.console import print_message, show_progress_bar
from valdb.cli.option_groups import ScoringOptionGroup, scoring_options
from valdb.cli.options import validate_output_path
from valdb.cli.query import WRITER_BY_FORMAT
from valdb.errors import ValdbError

if TYPE_CHECKING:
    from valdb.checks.records import Severity
    from valdb.report.comparison import ModelComparison
    from valdb.report.subject import Subject
    from valdb.report.summary import SummaryRow


def _reject_structure_path(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Reject a structure file as `path`: `--html a.pdb b.pdb` would overwrite a.pdb."""
    from valdb.formats.files import STRUCTURE_EXTENSION_PATTERN

    if path and STRUCTURE_EXTENSION_PATTERN.search(path.name):
        raise click.BadParameter(f"{path} is the name of a structure file. End it in .html.")
    return path


models_argument = click.argument(
    "models",
    nargs=-1,
    required=True,
    metavar="MODEL...",
    help="Files, directories, zip files or entries; NAME@2 is a version.",
)
html_option = click.option(
    "--html",
    type=options.PATH,
    metavar="OUT",
    callback=_reject_structure_path,
    help="Also write a self-contained HTML page.",
)


@click.command("report")
@models_argument
@options.json_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(list(WRITER_BY_FORMAT)),
    help="Print a row for each model, even for one.",
)
@click.option(
    "--fail-on",
    type=options.SEVERITY_THRESHOLD,
    help="Exit with status 3 if a model has a finding of at least this severity.",
)
@options.jobs_option
@html_option
@click.option("--all", "show_all", is_flag=True, help="List every finding.")
@options.build_cutoff_option(10)
@click.option("--version", type=click.IntRange(min=1), help="An earlier version.")
@options.against_option
@options.force_option
@scoring_options
def report_models(
    models: tuple[str, ...],
    group: ScoringOptionGroup,
    json: bool,
    output_format: str | None,
    fail_on: "Severity | None",
    jobs: int | None,
    html: Path | None,
    show_all: bool,
    cutoff: float,
    version: int | None,
    against: str | None,
    force: bool,
) -> None:
    """Report on a stored entry, or on a file without storing it. Several models give a table."""
    from valdb.api.targets import (
        is_model_collection,
        resolve_report,
        resolve_structure,
        resolve_subject,
    )
    from valdb.report.as_json import serialize_report
    from valdb.report.as_text import format_report
    from valdb.report.summary import build_summary_row
    from valdb.report.table_formats import to_json

    if html:
        from valdb.report.as_html import HTML_EXTENSIONS, write_report

        inputs = [*models, against, *group.list_input_paths()]
        validate_output_path(html, HTML_EXTENSIONS, inputs, force=force)
    assess_options = {"cutoff": cutoff, **group.to_keywords()}
    if against is not None:
        assess_options["against"] = resolve_structure(against)
    entry, *other_models = models
    if other_models or output_format or (version is None and is_model_collection(entry)):
        if html or version or show_all:
            raise click.BadParameter("--html, --all and --version are for one model's own report")
        if json and output_format not in (None, "json"):
            raise click.BadParameter("give either this or --json", param_hint="--format")
        rows = _print_summary_table(models, "json" if json else output_format, jobs, assess_options)
        sys.exit(_compute_exit_status(rows, fail_on))
    if html:
        subject = resolve_subject(entry, version, jobs, **assess_options)
        write_report(subject, html, force=force)
        report = subject.report
    else:
        report = resolve_report(entry, version, jobs, **assess_options)
    if json:
        print(to_json(serialize_report(report)))
    else:
        use_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(format_report(report, show_all=show_all, use_colour=use_colour))
    if fail_on:
        sys.exit(_compute_exit_status([build_summary_row(entry, report)], fail_on))


def _print_summary_table(
    models: tuple[str, ...],
    output_format: str | None,
    jobs: int | None,
    assess_options: dict[str, Any],
) -> list["SummaryRow"]:
    from valdb.api.batch import assess_many
    from valdb.ingest.result import IngestResult
    from valdb.report.summary import SUMMARY_COLUMNS, format_summary_table, list_contour_names
    from valdb.stereochemistry.contours import describe_contours

    with show_progress_bar("Checking") as progress:

        def advance_bar(row: "SummaryRow", total: int) -> None:
            has_failed = row["status"] == "failed"
            progress(
                IngestResult.from_error(row["model"], row["reason"])
                if has_failed
                else IngestResult("scored"),
                total,
            )

        rows = assess_many(*models, jobs=jobs, progress=advance_bar, **assess_options)
    if output_format in ("csv", "json"):
        WRITER_BY_FORMAT[output_format](
            sys.stdout, SUMMARY_COLUMNS, (list(row.values()) for row in rows)
        )
    else:
        print(format_summary_table(rows), flush=True)
        for name in list_contour_names(rows):
            print_message(f"Checked with {describe_contours(name)}.")
    return rows


def _compute_exit_status(rows: list["SummaryRow"], fail_on: "Severity | None") -> int:
    """Return 3 if a finding reaches `fail_on`, 1 if a model was not checked, else 0."""
    from valdb.report.summary import has_severity_at_least

    if not fail_on:
        return int(any(row["status"] == "failed" for row in rows))
    for row in rows:
        if row["status"] == "incomplete":
            print_message(
                f"{row['model']}: not fully checked ({row['reason']}), so it cannot pass."
            )
    if any(has_severity_at_least(row, fail_on) for row in rows):
        return 3
    return int(any(row["status"] != "checked" for row in rows))


@click.command("compare")
@models_argument
@options.json_option
@html_option
@options.membrane_option
@options.model_option
@options.contours_option
@options.force_option
def compare_models(
    models: tuple[str, ...],
    json: bool,
    html: Path | None,
    membrane: str | None,
    model: str | None,
    contours: str | None,
    force: bool,
) -> None:
    """Rank models of one protein, with each residue's difference from the first."""
    from valdb.report.comparison_output import format_comparison, serialize_comparison
    from valdb.report.table_formats import to_json

    if html:
        from valdb.report.as_html import HTML_EXTENSIONS, write_comparison

        validate_output_path(html, HTML_EXTENSIONS, [*models, model], force=force)
    comparison, is_complete = load_and_rank_models(
        models, membrane_class=membrane, model=model, contours=contours
    )
    if html:
        write_comparison(comparison, html, force=force)
    print(to_json(serialize_comparison(comparison)) if json else format_comparison(comparison))
    sys.exit(int(not is_complete))


def load_and_rank_models(
    models: tuple[str, ...], **assess_options: Any
) -> tuple["ModelComparison", bool]:
    """Return the ranking of the readable `models`, and whether all of `models` have a score."""
    from valdb.api.contours import resolve_contours
    from valdb.api.targets import expand_targets, resolve_subject
    from valdb.checks.experimental_data import ExperimentalData
    from valdb.ingest.result import IngestResult
    from valdb.report.comparison import rank_models

    assess_options["contours"] = resolve_contours(assess_options.get("contours"))
    subjects: list[Subject] = []
    loaded_names = []
    targets = expand_targets(models)
    if data := ExperimentalData.find_in_options(assess_options):
        data.require_one_model(len(targets))
    for target in targets:
        try:
            if isinstance(target, IngestResult):
                raise ValdbError(target.message)
            jobs = 1 if subjects else None  # later models reuse this process's kernels
            subjects.append(resolve_subject(target, jobs=jobs, **assess_options))
            loaded_names.append(str(target))
        except ValdbError as error:
            print_message(str(error))
    if not subjects:
        sys.exit(1)
    comparison = rank_models(subjects, loaded_names)
    for warning in comparison.iter_warnings():
        print_message(warning)
    return comparison, len(loaded_names) == len(targets) and not any(
        model.reason for model in comparison.ranking
    )
