"""`valdb trends` and `valdb sql`."""

import sys
from datetime import datetime

import click

import valdb
from valdb.cli import options
from valdb.report import table_formats

WRITER_BY_FORMAT = {
    "table": table_formats.write_aligned_table,
    "csv": table_formats.write_csv,
    "json": table_formats.write_json,
}


@click.command("trends")
@click.option(
    "--date",
    type=click.DateTime(["%Y-%m-%d", "%Y"]),
    help="The date that splits the eras; default 2017.",
)
@options.build_cutoff_option(None)
@click.option("--measures", help="Such as anomalies,errors,clashscore; by default, all.")
@click.option("--by-program", is_flag=True, help="Compare within each refinement program.")
@options.json_option
def show_trends(
    date: datetime | None, cutoff: float | None, measures: str | None, by_program: bool, json: bool
) -> None:
    """Show the dataset table and the before/after comparison."""
    from valdb.report.trends_text import format_trends

    with valdb.Archive() as archive:
        trends = archive.trends(
            split=date.date() if date else None,
            cutoff=cutoff,
            measures=options.parse_name_list(measures) if measures else None,
            by_program=by_program,
        )
    print(table_formats.to_json(vars(trends)) if json else format_trends(trends))


# A statement may start with an SQL comment (--), which is not an option.
@click.command("sql", context_settings={"ignore_unknown_options": True})
@click.argument("query", help='One statement, or "-" to read it from stdin.')
@click.option(
    "--format", "output_format", type=click.Choice(list(WRITER_BY_FORMAT)), default="table"
)
def run_query(query: str, output_format: str) -> None:
    """Run a read-only query."""
    statement = sys.stdin.read() if query == "-" else query
    with valdb.Archive() as archive, archive.stream(statement) as result:
        WRITER_BY_FORMAT[output_format](sys.stdout, *result)


def print_rows(rows: list[dict[str, object]], as_json: bool) -> None:
    write = table_formats.write_json if as_json else table_formats.write_aligned_table
    write(sys.stdout, list(rows[0]) if rows else [], [list(row.values()) for row in rows])
