"""`valdb diff`."""

import sys
from typing import TYPE_CHECKING

import click

from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.option_groups import ScoringOptionGroup, scoring_options

if TYPE_CHECKING:
    from valdb.checks.records import Severity

_MODEL_HELP = "A file, an entry, or a version of an entry as NAME@2."


@click.command("diff")
@click.argument("old", help=_MODEL_HELP)
@click.argument("new", help=_MODEL_HELP)
@options.json_option
@click.option(
    "--fail-on",
    type=options.SEVERITY_THRESHOLD,
    help="Exit with status 3 if a new finding has at least this severity.",
)
@click.option("--all", "show_all", is_flag=True, help="List every finding.")
@options.build_cutoff_option(10)
@scoring_options
def diff_models(
    old: str,
    new: str,
    group: ScoringOptionGroup,
    json: bool,
    fail_on: "Severity | None",
    show_all: bool,
    cutoff: float,
) -> None:
    """Show the findings that were fixed, are new and remain, and each metric's change."""
    from valdb.api.diff import diff_targets
    from valdb.report.diff_output import format_diff, serialize_diff
    from valdb.report.table_formats import to_json

    diff = diff_targets(old, new, cutoff=cutoff, **group.to_keywords())
    print(to_json(serialize_diff(diff)) if json else format_diff(diff, show_all=show_all))
    if fail_on and diff.has_new_finding(fail_on):
        sys.exit(3)
    if fail_on and (reason := diff.new_report.completeness.reason):
        print_message(f"{diff.new_name}: not fully checked ({reason}), so it cannot pass.")
        sys.exit(1)
