"""`valdb membrane` and `valdb lddt`: analyses of files that need no archive."""

import math
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from valdb.cli import options
from valdb.cli.console import print_message
from valdb.cli.options import validate_output_path
from valdb.errors import ValdbError, prefix_errors

if TYPE_CHECKING:
    from valdb.formats.reading import StructureFile
    from valdb.membrane import Membrane, MembraneEmbedding

_FORMAT_BY_EXTENSION = {".cif": "mmcif", ".mmcif": "mmcif", ".pdb": "pdb", ".ent": "pdb"}


@click.command("membrane")
@click.argument("files", type=options.PATH, nargs=-1, required=True, metavar="FILE...")
@options.json_option
@click.option(
    "--output",
    type=options.PATH,
    metavar="ORIENTED",
    help="Write the assembly and its planes, .pdb or .cif.",
)
@options.membrane_option
@options.force_option
def locate_membranes(
    files: tuple[Path, ...], json: bool, output: Path | None, membrane: str | None, force: bool
) -> None:
    """Locate the bilayer: its class (helical, barrel or none), width, normal and centre."""
    from valdb.formats.reading import read_structure_file
    from valdb.runtime.processes import map_in_subprocesses

    if output:
        _validate_oriented_output(output, files, force=force)
    has_failures = False
    for file, parsed_file in map_in_subprocesses(read_structure_file, files):
        try:
            if isinstance(parsed_file, ValdbError):
                raise parsed_file
            _locate_and_print_membrane(
                file, parsed_file, membrane, output, as_json=json, force=force
            )
        except ValdbError as error:
            print_message(str(error))
            has_failures = True
    sys.exit(int(has_failures))


def _validate_oriented_output(output: Path, files: tuple[Path, ...], *, force: bool) -> None:
    if len(files) > 1:
        raise click.BadParameter("takes one FILE at a time.", param_hint="--output")
    if output.suffix.lower() not in _FORMAT_BY_EXTENSION:
        raise click.BadParameter("end the name in .pdb or .cif.", param_hint="--output")
    validate_output_path(output, [output.suffix[1:].lower()], files, force=force)


def _locate_and_print_membrane(
    file: Path,
    parsed_file: "StructureFile",
    forced_class: str | None,
    output: Path | None,
    *,
    as_json: bool,
    force: bool,
) -> None:
    from valdb.formats.checksum import add_checksum
    from valdb.membrane import locate, opm_format
    from valdb.runtime.output import open_output

    with prefix_errors(file):
        membrane = locate(parsed_file.structure, forced_class)
    print(
        _format_membrane_json(file, membrane) if as_json else _format_membrane_text(file, membrane),
        flush=True,
    )
    if output:
        with prefix_errors(f"{output} was not written: {file}"):
            oriented = opm_format.build_oriented_structure(parsed_file.model, membrane.principal)
        is_mmcif = _FORMAT_BY_EXTENSION[output.suffix.lower()] == "mmcif"
        with prefix_errors(output):
            text = opm_format.serialize_oriented_structure(oriented, mmcif=is_mmcif)
        with open_output(output, [output.suffix[1:].lower()], force=force) as stream:
            stream.write(add_checksum(text, mmcif=is_mmcif))


def _format_membrane_json(file: Path, membrane: "Membrane") -> str:
    assemblies = [_serialize_embedding(embedding) for embedding in membrane.assemblies]
    return dumps(
        {"file": str(file), **_serialize_embedding(membrane.principal), "assemblies": assemblies}
    )


def _serialize_embedding(embedding: "MembraneEmbedding") -> dict[str, Any]:
    placement = embedding.placement
    return {
        "assembly": embedding.name,
        "class": embedding.membrane_class,
        "width": placement and round(placement.width, 2),
        "normal": placement and placement.normal.round(5).tolist(),
        "centre": placement and placement.center.round(3).tolist(),
        "energy": placement and round(placement.energy, 2),
        "reason": embedding.reason,
    }


def _format_membrane_text(file: Path, membrane: "Membrane") -> str:
    lines = []
    for embedding in membrane.assemblies:
        label = f"{file}, assembly {embedding.name}" if len(membrane.assemblies) > 1 else file
        description = embedding.membrane_class or f"not assessed: {embedding.reason}"
        if placement := embedding.placement:
            normal = " ".join(f"{value:z.3f}" for value in placement.normal)
            centre = " ".join(f"{value:z.1f}" for value in placement.center)
            description += (
                f", width {placement.width:.1f} Å, normal ({normal}), centre ({centre}),"
                f" energy {placement.energy:.1f} kcal/mol"
            )
        lines.append(f"{label}: {description}")
    return "\n".join(lines)


_RADIUS_RANGE_ANGSTROMS = (4.0, 30.0)  # run time grows as the cube of the radius


def _validate_radius(context: click.Context, option: click.Parameter, radius: float) -> float:
    if not _RADIUS_RANGE_ANGSTROMS[0] <= radius <= _RADIUS_RANGE_ANGSTROMS[1]:
        raise click.BadParameter(
            f"give {_RADIUS_RANGE_ANGSTROMS[0]:g} to {_RADIUS_RANGE_ANGSTROMS[1]:g} Å."
        )
    return radius


@click.command("lddt")
@click.argument("model", type=options.PATH, metavar="MODEL", help="The model to evaluate.")
@click.argument(
    "reference", type=options.PATH, metavar="REFERENCE", help="The reference structure."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--radius",
    type=float,
    default=10.0,
    callback=_validate_radius,
    help="The longest distance compared, in Å.",
)
def compare_by_lddt(model: Path, reference: Path, as_json: bool, radius: float) -> None:
    """Compute the all-atom lDDT of MODEL against REFERENCE, overall and per residue."""
    from valdb.formats.reading import read
    from valdb.runtime.processes import run_in_subprocess
    from valdb.structure.lddt import lddt

    model_structure = run_in_subprocess(read, model)
    reference_structure = run_in_subprocess(read, reference)
    with prefix_errors(model):
        result = lddt(model_structure, reference_structure, radius)
    matched_count = int((result.reference_residue >= 0).sum())
    if matched_count < (reference_count := len(reference_structure)):
        missing_text = f"{reference_count - matched_count} of the reference's {reference_count}"
        print(
            f"{model}: {missing_text} residues are missing; "
            "their distances count as not preserved.",
            file=sys.stderr,
        )

    columns = (
        model_structure.residue_chain_name,
        model_structure.number,
        model_structure.insertion,
        model_structure.residue_name,
    )
    values = [None if math.isnan(value) else round(value, 4) for value in result.residues.tolist()]
    rows = list(zip(*(column.tolist() for column in columns), values, strict=True))
    if as_json:
        keys = ("chain", "number", "insertion", "residue", "lddt")
        residues = [dict(zip(keys, row, strict=True)) for row in rows]
        print(dumps({"lddt": round(result.overall, 4), "radius": radius, "residues": residues}))
        return
    print(f"lDDT {result.overall:.3f} over {matched_count} residues, at {radius:g} Å\n")
    print("chain  number  residue   lDDT")
    for chain, number, insertion, name, value in rows:
        score_text = "-" if value is None else f"{value:.3f}"
        print(f"{chain:<5} {number:>6}{insertion:<1}  {name:<7}  {score_text:>5}")
