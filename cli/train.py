"""`valdb train`: fit QMEANBrane's parameters to directories of structures and models."""

from importlib.util import find_spec
from pathlib import Path

import click

from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.options import validate_output_path
from valdb.errors import ValdbError


@click.command("train")
@click.option(
    "--soluble",
    type=options.PATH,
    required=True,
    metavar="FOLDER",
    help="Experimental structures of soluble proteins.",
)
@click.option(
    "--membrane",
    type=options.PATH,
    required=True,
    metavar="FOLDER",
    help="Experimental structures of membrane proteins.",
)
@click.option(
    "--models",
    type=options.PATH,
    multiple=True,
    required=True,
    metavar="FOLDER",
    help="A directory for each target, with native.pdb and its models. May be repeated.",
)
@click.option(
    "--output", type=options.PATH, required=True, metavar="FILE", help="The .npz file to write."
)
@click.option(
    "--classes",
    type=options.PATH,
    multiple=True,
    metavar="TABLE",
    help="A TSV with `entry` or `target`, and `class`: helical, barrel or none. "
    "Unlisted structures are classified from their coordinates. May be repeated.",
)
@click.option(
    "--entries",
    type=options.PATH,
    multiple=True,
    metavar="FOLDER",
    help="More experimental structures, of any quality, for decoys. May be repeated.",
)
@click.option(
    "--folds",
    type=options.PATH,
    multiple=True,
    metavar="TABLE",
    help="A TSV with `name` or `target`, `family` and `fold`. Only structures in a "
    "numbered fold are used for training. May be repeated.",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="NAME",
    help="An entry or target to exclude. May be repeated.",
)
@click.option("--linear", is_flag=True, help="Only the linear models, without the network.")
@click.option(
    "--initial",
    metavar="MODEL",
    help="Continue to train the network of this model, default or a file, and keep its "
    "potentials, profile and linear models.",
)
@click.option(
    "--keep-network", is_flag=True, help="With --initial, fit only the interface and pLDDT models."
)
@click.option("--replace", is_flag=True, help="Overwrite an existing .npz file.")
@options.force_option
def train_model(
    soluble: Path,
    membrane: Path,
    models: tuple[Path, ...],
    output: Path,
    classes: tuple[Path, ...],
    entries: tuple[Path, ...],
    folds: tuple[Path, ...],
    exclude: tuple[str, ...],
    linear: bool,
    initial: str | None,
    keep_network: bool,
    replace: bool,
    force: bool,
) -> None:
    """Train QMEANBrane on your own structures and models."""
    if not all(map(find_spec, ("jax", "optax"))):
        raise ValdbError("training needs JAX and optax. In a clone, run: pip install '.[train]'")
    from valdb.qmeanbrane import load_model
    from valdb.training.sources import TrainingSources, read_families, read_membrane_classes

    if keep_network and initial is None:
        raise ValdbError("--keep-network needs a network to keep. Add --initial default or a file.")
    initial_model = None if initial is None else load_model(initial)
    if initial_model and (linear or initial_model.parameters.networks is None):
        raise ValdbError(
            f"--initial {initial}: only a network can be trained further. "
            "Give default or a file with a network, and omit --linear."
        )
    inputs = [soluble, membrane, *models, *entries, *classes, *folds]
    validate_output_path(output, ["npz"], inputs, force=force)
    if output.exists() and not (replace or force):
        raise ValdbError(f"{output}: already exists. Choose another name, or add --replace.")
    membrane_classes, families = read_membrane_classes(classes), read_families(folds)
    sources = TrainingSources(
        soluble, membrane, list(models), membrane_classes, set(exclude), list(entries), families
    )
    # Deferred until the inputs are checked: importing JAX takes seconds.
    from valdb.training.quality_model import train_quality_model

    name = train_quality_model(
        sources,
        output,
        linear,
        print_message,
        replace=replace,
        force=force,
        initial=initial_model,
        keep_network=keep_network,
    )
    print(name)
