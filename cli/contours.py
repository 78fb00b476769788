"""`valdb contours`: import, download, build, list and select torsion contours."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import valdb
from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.query import print_rows

if TYPE_CHECKING:
    from valdb.stereochemistry.contours import Contours

commands = click.Group("contours", help="Manage Ramachandran and rotamer contours.")

name_option = click.option(
    "--name", default="top8000", help="The name for --contours and `contours use`."
)


@commands.command("import")
@click.argument("directory", type=options.UNCHECKED_PATH)
@name_option
def import_contours(directory: Path, name: str) -> None:
    """Install MolProbity's published Top8000 grids, for files and new archives."""
    _print_installed(valdb.import_contours(directory, name=name))


@commands.command("download")
@name_option
@click.option("--mirror", metavar="URL", help="A copy of the repository rlabduke/reference_data.")
def download_contours(name: str, mirror: str | None) -> None:
    """Download MolProbity's published Top8000 grids (43 MB), and install them."""
    _print_installed(valdb.download_contours(name=name, mirror=mirror))


@commands.command("build")
@click.argument("dataset")
@click.option("--name", help="Default: the dataset's name.")
def build_contours(dataset: str, name: str | None) -> None:
    """Train contours on the well-ordered residues of a dataset's entries."""
    with valdb.Archive() as archive:
        contours = archive.build_contours(dataset, name=name)
    print_message(
        f"Stored {contours.name}: {contours.description}. Choose them with `valdb contours use`."
    )


@commands.command("list")
@options.json_option
def list_contours(json: bool) -> None:
    """List the contours, with the number of stored entries that each has scored."""
    print_rows(valdb.list_contours(), json)


@commands.command("use")
@click.argument("name")
def use_contours(name: str) -> None:
    """Select the contours for files and for the archive's new scores."""
    from valdb.postgres.home import is_archive_present

    advice = " `valdb score` updates stored scores." if is_archive_present() else ""
    print_message(f"New scores use {valdb.use_contours(name)}.{advice}")


def _print_installed(contours: "Contours") -> None:
    from valdb.postgres.home import is_archive_present

    print_message(f"Installed {contours.name}: {contours.description}.")
    print_message("Files and new archives now use these contours.")
    if is_archive_present():
        print_message(
            "The existing archive keeps its contours. To change them, run "
            f"`valdb contours use '{contours.label}'` and then `valdb score`."
        )
