"""Options that several commands share, and validation of output paths."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

PATH = click.Path(path_type=Path)
UNCHECKED_PATH = click.Path(path_type=Path, readable=False)  # the reader's error names the cause
SEVERITY_THRESHOLD = click.Choice(["error", "warning"])

CommandFunction = Callable[..., None]


def parse_name_list(text: str | None) -> list[str]:
    """Return the comma-separated names in `text`, or every check name if `text` is None."""
    from valdb.checks.registry import CHECK_NAMES

    return list(CHECK_NAMES) if text is None else [name.strip().lower() for name in text.split(",")]


def _reject_nan(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value != value:
        raise click.BadParameter("must be a number")
    return value


def build_cutoff_option(default: float | None) -> Callable[[CommandFunction], CommandFunction]:
    return click.option(
        "--cutoff",
        type=click.FloatRange(0, 25),
        default=default,
        callback=_reject_nan,
        help="The HBOS cutoff for anomalies.",
    )


against_option = click.option(
    "--against", metavar="OTHER", help="Also compare the register with this file or entry."
)
contours_option = click.option(
    "--contours",
    metavar="DIRECTORY|NAME",
    help="The Ramachandran and rotamer contours: a directory of MolProbity's grids, or a name "
    "from `valdb contours list`. By default, a stored entry keeps its contours.",
)
force_option = click.option(
    "--force", is_flag=True, help="Replace any file at the output path, except an input."
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), help="Worker processes; by default, one per core."
)
json_option = click.option("--json", is_flag=True, help="Print JSON.")
membrane_option = click.option(
    "--membrane",
    type=click.Choice(["helical", "barrel", "none"]),
    help="Force the membrane class, for a model too poor to classify.",
)
mirror_option = click.option(
    "--mirror",
    metavar="URL|FOLDER",
    help="A mirror or local copy of wwPDB; by default, VALDB_MIRROR.",
)
queue_option = click.option("--queue", is_flag=True, help="Queue the jobs for `valdb worker`.")
validation_option = click.option(
    "--validation", is_flag=True, help="Fetch wwPDB's validation report with each entry."
)
model_option = click.option(
    "--model",
    help="QMEANBrane's model: default, linear, paper, or a file from `valdb train`. "
    "By default, a stored entry keeps its model.",
)
restraints_option = click.option(
    "--restraints",
    type=UNCHECKED_PATH,
    multiple=True,
    metavar="FILE",
    help="A ligand's restraint dictionary (CIF); repeat it for several. "
    "A stored entry keeps its dictionaries.",
)
map_option = click.option(
    "--map", type=UNCHECKED_PATH, metavar="FILE", help="Check the fit to this map (MRC or CCP4)."
)
reflections_option = click.option(
    "--reflections",
    type=UNCHECKED_PATH,
    metavar="FILE",
    help="Check the fit to these reflections (MTZ or structure-factor mmCIF).",
)
resolution_option = click.option(
    "--resolution",
    type=float,
    metavar="A",
    help="The map's resolution in Å; by default, the model's.",
)
contour_level_option = click.option(
    "--contour-level", type=float, metavar="X", help="The map's contour level, for atom inclusion."
)
labels_option = click.option(
    "--labels", metavar="F,SIGF", help="The columns of --reflections, if it has several sets."
)
density_option = click.option(
    "--density", is_flag=True, help="Download each PDB entry's map or reflections; check the fit."
)
disk_budget_option = click.option(
    "--disk-budget",
    type=float,
    metavar="GB",
    help="Disk space for the files of --density; by default, VALDB_DISK_BUDGET or 20.",
)
scores_option = click.option("--scores", help="Comma-separated checks to run; by default, all.")

if TYPE_CHECKING:
    from valdb.runtime.output import Destination

InputArguments = Iterable[str | Path | None]


def validate_output_path(
    output: "Destination", extensions: Collection[str], inputs: InputArguments, *, force: bool
) -> None:
    """Apply `check_destination`. `inputs` are files, directories, entry names, or None if unset."""
    from valdb.runtime.output import check_destination

    check_destination(output, extensions, input_paths=_expand_directories(inputs), force=force)


def _expand_directories(inputs: InputArguments) -> Iterator[Path]:
    """Yield the paths in `inputs`, with each directory replaced by the input files below it."""
    from valdb.ingest.input_files import InputFile, list_input_files

    for path in map(Path, filter(None, inputs)):
        if os.path.isdir(path):  # noqa: PTH112
            yield from (file.path for file in list_input_files(path) if isinstance(file, InputFile))
        else:
            yield path
