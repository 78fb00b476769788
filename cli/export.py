"""`valdb export`: tables, structures that carry their scores, and figures."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import click

import valdb
from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.option_groups import ScoringOptionGroup, scoring_options
from valdb.cli.options import InputArguments, validate_output_path
from valdb.cli.report import load_and_rank_models

commands = click.Group("export", help="Write tables, scored structures and figures.")


TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")

entry_argument = click.argument("entry", metavar="ENTRY|FILE")
output_option = click.option(
    "--output", "-o", type=options.PATH, help="The extension sets the format. Default: stdout."
)
version_option = click.option(
    "--version", type=click.IntRange(min=1), help="An earlier version of a stored entry."
)


@commands.command("table")
@click.argument("query", metavar="VIEW|QUERY", help='"-" reads it from stdin.')
@output_option
@click.option("--format", type=click.Choice(TABLE_FORMATS), help="Overrides the extension.")
@options.force_option
def export_table(query: str, output: Path | None, format: str | None, force: bool) -> None:
    """Export a view or a query as CSV, TSV, JSON Lines or Parquet."""
    destination = _resolve_destination(output, binary=format == "parquet")
    if query == "-":  # the shell may have redirected it from the output path
        extensions = [format] if format else TABLE_FORMATS
        validate_output_path(destination, extensions, ["/dev/stdin"], force=force)
    statement = sys.stdin.read() if query == "-" else query
    with valdb.Archive() as archive:
        row_count = archive.export_table(statement, destination, format, force=force)
    if isinstance(destination, Path):
        print_message(f"{output}: {row_count:,} {'row' if row_count == 1 else 'rows'}.")


@commands.command("source")
@click.argument("entry")
@output_option
@version_option
@options.force_option
def export_source(entry: str, output: Path | None, version: int | None, force: bool) -> None:
    """Export a stored entry's original file, byte for byte."""
    destination = _resolve_destination(output, binary=True)
    with valdb.Archive() as archive:
        archive.export_source(entry, destination, version=version, force=force)


def _add_viewer_command(format: str, description: str) -> None:
    """Add the subcommand that writes a model with its scores in `format`."""

    @commands.command(format, help=description)
    @entry_argument
    @output_option
    @version_option
    @options.against_option
    @options.force_option
    @scoring_options
    def export_for_viewer(
        entry: str,
        group: ScoringOptionGroup,
        output: Path | None,
        version: int | None,
        against: str | None,
        force: bool,
    ) -> None:
        from valdb.api.targets import resolve_structure, resolve_subject
        from valdb.export.structures import EXTENSIONS_BY_FORMAT

        inputs = [entry, against, *group.list_input_paths()]
        destination = _get_checked_destination(
            output, EXTENSIONS_BY_FORMAT[format], inputs, force=force
        )
        reference_structure = None if against is None else resolve_structure(against)
        subject = resolve_subject(
            entry, version, against=reference_structure, **group.to_keywords()
        )
        valdb.export_structure(subject, destination, format, force=force)


_add_viewer_command(
    "modelcif", "Export mmCIF with the scores as ModelCIF's local quality metrics, for Mol*."
)
_add_viewer_command("chimerax", "Export scores and findings as ChimeraX attributes (.defattr).")
_add_viewer_command("coot", "Export the findings as a clickable list for Coot (.py).")


@commands.command("bfactor")
@entry_argument
@output_option
@click.option("--score", default="hbos", help="The score to write, such as quality.")
@version_option
@options.force_option
@scoring_options
def export_b_factors(
    entry: str,
    group: ScoringOptionGroup,
    output: Path | None,
    score: str,
    version: int | None,
    force: bool,
) -> None:
    """Export mmCIF or PDB format with a score in the B-factor column, for PyMOL and Coot."""
    from valdb.api.targets import resolve_subject
    from valdb.export.scored_coordinates import format_b_factor_legend
    from valdb.export.structures import EXTENSIONS_BY_FORMAT

    inputs = [entry, *group.list_input_paths()]
    destination = _get_checked_destination(
        output, EXTENSIONS_BY_FORMAT["bfactor"], inputs, force=force
    )
    subject = resolve_subject(entry, version, **group.to_keywords())
    valdb.export_structure(subject, destination, "bfactor", score=score, force=force)
    print_message(format_b_factor_legend(score))


@commands.command("statistics")
@entry_argument
@output_option
@click.option(
    "--format",
    type=click.Choice(["text", "csv", "latex"]),
    help="Overrides the extension: .txt, .csv or .tex.",
)
@version_option
@options.force_option
@scoring_options
def export_statistics(
    entry: str,
    group: ScoringOptionGroup,
    output: Path | None,
    format: str | None,
    version: int | None,
    force: bool,
) -> None:
    """Export the model half of a paper's Table 1, as text, CSV or LaTeX."""
    from valdb.api.targets import resolve_subject
    from valdb.export.model_statistics import select_extension

    destination = _resolve_destination(output)
    inputs = [entry, *group.list_input_paths()]
    validate_output_path(destination, [select_extension(destination, format)], inputs, force=force)
    subject = resolve_subject(entry, version, **group.to_keywords())
    valdb.export_statistics(subject, destination, format, force=force)


@commands.command("figure")
@click.argument("name", type=click.Choice(["histogram", "datasets", "trend"]))
@output_option
@options.force_option
def export_figure(name: str, output: Path | None, force: bool) -> None:
    """Plot the archive's score histogram, dataset table or yearly trend, as SVG or PNG."""
    with valdb.Archive() as archive:
        archive.export_figure(name, _resolve_destination(output), force=force)


@commands.command("tracks")
@click.argument("entries", nargs=-1, required=True, metavar="ENTRY|FILE...")
@output_option
@options.force_option
@scoring_options
def export_tracks(
    entries: tuple[str, ...], group: ScoringOptionGroup, output: Path | None, force: bool
) -> None:
    """Plot one model's residue scores, or several models' differences, as SVG or PNG."""
    from valdb.api.targets import is_model_collection, resolve_report
    from valdb.export.plots import IMAGE_FORMATS

    inputs = [*entries, *group.list_input_paths()]
    destination = _get_checked_destination(output, IMAGE_FORMATS, inputs, force=force)
    assess_options = group.to_keywords()
    if len(entries) == 1 and not is_model_collection(entries[0]):
        report = resolve_report(entries[0], **assess_options)
        valdb.export_tracks(report, destination, force=force)
        return
    comparison, is_complete = load_and_rank_models(entries, **assess_options)
    valdb.export_tracks(comparison, destination, force=force)
    sys.exit(int(not is_complete))


def _get_checked_destination(
    output: Path | None, formats: Sequence[str], inputs: InputArguments, *, force: bool
) -> Path | BinaryIO:
    """Return `output` or stdout, after checking its extension against `formats` and its file."""
    from valdb.runtime.output import infer_output_format

    destination = _resolve_destination(output)
    validate_output_path(
        destination, [infer_output_format(destination, formats, formats[0])], inputs, force=force
    )
    return destination


def _resolve_destination(output: Path | None, *, binary: bool = False) -> Path | BinaryIO:
    if output and output != Path("-"):
        return output
    if binary and sys.stdout.isatty():
        raise click.BadParameter("name a file, or pipe the bytes.", param_hint="--output")
    return sys.stdout.buffer
