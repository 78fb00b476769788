"""`valdb reference`: build, import, list and select HBOS references."""

from pathlib import Path

import click

import valdb
from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.options import validate_output_path
from valdb.cli.query import print_rows

commands = click.Group("reference", help="Manage the reference histograms of HBOS.")


@commands.command("build")
@click.argument("dataset")
@click.option("--name", help="Default: the dataset's name.")
@click.option("--output", type=options.PATH, help="Also save it as a NumPy .npz file.")
@options.force_option
def build_reference(dataset: str, name: str | None, output: Path | None, force: bool) -> None:
    """Build a reference from a dataset's chains of up to 90% identity."""
    if output:
        validate_output_path(output, ["npz"], [], force=force)
    with valdb.Archive() as archive:
        reference = archive.build_reference(dataset, name=name)
    if output:
        reference.save(output, force=force)
    _print_stored_message(reference.name, reference.description)


@commands.command("import")
@click.argument("directory", type=options.PATH, metavar="FOLDER")
@click.option("--name", required=True)
def import_reference(directory: Path, name: str) -> None:
    """Import the five tables of Chen & He (2018)."""
    with valdb.Archive() as archive:
        _print_stored_message(name, archive.import_reference(directory, name=name).description)


@commands.command("list")
@options.json_option
def list_references(json: bool) -> None:
    """List the references, with the number of entries that each has scored."""
    with valdb.Archive() as archive:
        print_rows(archive.list_references(), json)


@commands.command("use")
@click.argument("name")
def use_reference(name: str) -> None:
    """Select the reference for new scores."""
    with valdb.Archive() as archive:
        archive.use_reference(name)
    print_message(f"New scores use {name}. `valdb score` updates stored scores.")


def _print_stored_message(name: str, description: str) -> None:
    print_message(f"Stored {name}: {description}. Choose it with `valdb reference use`.")
