"""Synthetic PDB entries, validation reports and incomplete models, built from lysozyme."""

import gzip
from datetime import date
from pathlib import Path

import gemmi
import numpy as np

LYSOZYME_PATH = Path(__file__).parent.parent / "examples" / "1dpx.pdb"


def write_entry(
    path,
    *,
    header_id=None,
    method="ELECTRON MICROSCOPY",
    resolution=3.0,
    deposited=date(2016, 5, 1),
    revised=date(2020, 1, 1),
    software=None,
    noise=0.0,
    seed=0,
    chains=(slice(None),),
):
    """Write a PDB entry to `path`, with one chain per slice of lysozyme in `chains`.

    `noise` is the standard deviation, in Å, of the displacement of all atoms but N, CA and C.
    """
    (source_chain,) = gemmi.read_structure(str(LYSOZYME_PATH))[0]
    generator = np.random.default_rng(seed)
    model = gemmi.Model(1)
    for index, segment in enumerate(chains):
        chain = model.add_chain(gemmi.Chain("ABCDEFGH"[index]))
        chain.append_residues(list(source_chain.get_polymer())[segment])
        for atom in (atom for residue in chain for atom in residue):
            deviation = 0 if atom.name in ("N", "CA", "C") else noise
            atom.pos += gemmi.Position(
                *generator.normal(0, deviation, 3) + np.array([60 * index, 0, 0])
            )
    structure = gemmi.Structure()
    structure.add_model(model)
    structure.setup_entities()

    def format_date(day):
        return day.strftime("%d-%b-%y").upper() if day else " " * 9

    header = [
        f"HEADER    {'TEST':40}{format_date(deposited)}   {(header_id or path.name[:4]).upper()}",
        f"EXPDTA    {method}" if method else "",
        f"REVDAT   1   {format_date(revised)}" if revised else "",
        f"REMARK   2 RESOLUTION.    {resolution:.2f} ANGSTROMS." if resolution else "",
        f"REMARK   3   PROGRAM     : {software}" if software else "",
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*filter(None, header), structure.make_pdb_string()]))
    return path


def write_validation_report(path, structure, findings, omitted_numbers=()):
    """Write a gzipped wwPDB validation report on chain A of `structure` to `path`.

    `findings` maps a residue number to one (XML attributes, XML children) pair per conformer.
    """
    groups = [
        f'<ModelledSubgroup model="{model}" chain="A" resnum="{number}" icode=" " resname="{name}" '
        f"{attributes}>{children}</ModelledSubgroup>"
        for model in (1, 2)
        for number, name in zip(structure.number, structure.residue_name, strict=True)
        for attributes, children in (
            findings.get(number, [("", "")]) if model == 1 else [('rama="OUTLIER"', "")]
        )
        if number not in omitted_numbers
    ]
    text = f'<?xml version="1.0"?><report><Entry pdbid="1ABC"/>{"".join(groups)}</report>'
    path.write_bytes(gzip.compress(text.encode(), mtime=0))
    return path


def write_incomplete_models(output_directory):
    """Write a CA trace and a DNA-only model, and return their paths."""
    lines = LYSOZYME_PATH.read_text().splitlines(keepends=True)
    trace_records = [line for line in lines if line.startswith("ATOM") and line[12:16] == " CA "]
    dna_records = [f"{line[:12]} P    DA{line[20:76]} P\n" for line in trace_records[:10]]
    paths = [output_directory / "trace.pdb", output_directory / "dna.pdb"]
    for path, records in zip(paths, (trace_records, dna_records), strict=True):
        path.write_text("".join(records))
    return paths


def write_with_insertion_codes(path):
    """Write a distorted lysozyme whose residues 2n and 2n + 1 are numbered n and nA."""
    records = []
    for line in write_entry(path, noise=0.3).read_text().splitlines(keepends=True):
        if line.startswith("ATOM"):
            number, is_inserted = divmod(int(line[22:26]), 2)
            records.append(f"{line[:22]}{number:4}{' A'[is_inserted]}{line[27:]}")
    path.write_text("".join(records))
    return path
