"""`valdb dataset`: add, list and remove named sets of entries."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import click

import valdb
from valdb.cli import options
from valdb.cli.query import print_rows

commands = click.Group("dataset", help="Named sets of entries, for statistics and references.")


@commands.command("add")
@click.argument("name")
@click.option("--ids", type=options.PATH, metavar="FILE", help="A list of entries.")
@click.option("--method", help="xray, em, nmr, or wwPDB's name.")
@click.option("--min-resolution", type=click.FloatRange(min=0), help="In Å, inclusive.")
@click.option("--max-resolution", type=click.FloatRange(min=0), help="In Å, inclusive.")
@click.option("--deposited-from", type=click.DateTime(["%Y-%m-%d"]), help="Inclusive.")
@click.option("--deposited-to", type=click.DateTime(["%Y-%m-%d"]), help="Inclusive.")
@click.option(
    "--chains",
    type=click.Choice(["first", "distinct", "all"]),
    default="distinct",
    help="The chains to include.",
)
def add_dataset(
    name: str,
    ids: Path | None,
    method: str | None,
    min_resolution: float | None,
    max_resolution: float | None,
    deposited_from: datetime | None,
    deposited_to: datetime | None,
    chains: Literal["first", "distinct", "all"],
) -> None:
    """Add a dataset by ID list, filter or both. A filter also matches future entries."""
    with valdb.Archive() as archive:
        archive.add_dataset(
            name,
            ids=ids,
            chains=chains,
            method=method,
            min_resolution=min_resolution,
            max_resolution=max_resolution,
            deposited_from=deposited_from and deposited_from.date(),
            deposited_to=deposited_to and deposited_to.date(),
        )
        print_rows([row for row in archive.list_datasets() if row["name"] == name], as_json=False)


@commands.command("list")
@options.json_option
def list_datasets(json: bool) -> None:
    """List the datasets, with the number of stored entries in each."""
    with valdb.Archive() as archive:
        print_rows(archive.list_datasets(), json)


@commands.command("remove")
@click.argument("name")
def remove_dataset(name: str) -> None:
    """Remove a dataset, but not its entries."""
    with valdb.Archive() as archive:
        archive.remove_dataset(name)
