"""Plant errors in deposited models, and count those that get a difference peak with their cause.

Usage: python benchmarks/density_reflections_errors.py DATA TABLES development|test|all

The models are not refined again, so their phases hold no bias towards the errors.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import gemmi
import numpy as np
from density_data import list_entries
from scipy.spatial.transform import Rotation

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.reflection_fit import fit_reflections
from valdb.formats.reflections import read_reflections

MAX_RESOLUTION, MIN_RESIDUES, RESIDUES_PER_ERROR = 2.8, 50, 2
LARGE_RESIDUES = ("PHE", "TYR", "TRP", "HIS", "LEU", "MET", "ARG", "GLN")
MIN_LIGAND_ATOMS = 10
STEM_ATOMS = ("N", "CA", "C", "O", "CB")


def get_coordinates(residue):
    return np.array([atom.pos.tolist() for atom in residue])


def truncate_side_chain(residue):
    for index in reversed(range(len(residue))):
        if residue[index].name not in STEM_ATOMS:
            del residue[index]


def rotate_side_chain(residue):
    start, end = (np.array(residue[name][0].pos.tolist()) for name in ("CA", "CB"))
    rotation = Rotation.from_rotvec(120 * (end - start) / np.linalg.norm(end - start), degrees=True)
    for atom in residue:
        if atom.name not in STEM_ATOMS:
            atom.pos = gemmi.Position(*rotation.apply(atom.pos.tolist() - end) + end)


def add_benzene(structure, generator):
    """Add a benzene, with the median B-factor, in the solvent beside the model."""
    model = structure[0]
    search = gemmi.NeighborSearch(model, structure.cell, 5).populate()
    atoms = [site.atom.clone() for site in model.all()]
    while True:
        center = generator.choice(atoms).pos + gemmi.Position(*generator.normal(0, 3, 3))
        if not search.find_atoms(center, radius=4):
            break
    residue = gemmi.Residue()
    residue.name, residue.seqid, residue.het_flag = "BNZ", gemmi.SeqId("9999"), "H"
    for index, angle in enumerate(np.radians(range(0, 360, 60)), 1):
        atom = gemmi.Atom()
        atom.name, atom.element = f"C{index}", gemmi.Element("C")
        atom.b_iso = np.median([other.b_iso for other in atoms])
        atom.pos = center + gemmi.Position(np.cos(angle), np.sin(angle), 0) * 1.39
        residue.add_atom(atom)
    model[-1].add_residue(residue)


def iter_outcomes(entry, directory):
    """Yield the name of each planted error in `entry`, and the findings that explain it."""
    generator = np.random.default_rng(0)
    structure = gemmi.read_structure(str(entry.model_path))
    structure.setup_entities()
    add_benzene(structure, generator)
    residues = [(chain.name, residue) for chain in structure[0] for residue in chain]
    # Only the better-ordered half of the side chains can be expected to have density.
    large = [
        item
        for item in residues
        if item[1].name in LARGE_RESIDUES
        and item[1].find_atom("CG", "\0")
        and not item[1]["CG"][0].has_altloc()
    ]
    large.sort(key=lambda item: max(atom.b_iso for atom in item[1]))
    sample = generator.choice(len(large) // 2, 2 * RESIDUES_PER_ERROR, replace=False)
    edits = [("missing side", truncate_side_chain), ("misplaced side", rotate_side_chain)]
    planted = []
    for (cause, edit), index in zip(edits * RESIDUES_PER_ERROR, sample, strict=True):
        chain_name, residue = large[index]
        edit(residue)
        planted.append((cause, chain_name, residue.seqid.num))
    ligands = [
        r for _, r in residues if r.het_flag == "H" and r.entity_type == gemmi.EntityType.NonPolymer
    ]
    ligand = max(ligands, key=len, default=())
    ligand_xyz = get_coordinates(ligand)
    if len(ligand_xyz) >= MIN_LIGAND_ATOMS:
        del ligand[:]
    structure.write_pdb(str(directory / "edited.pdb"))

    edited = valdb.read(directory / "edited.pdb")
    findings = fit_reflections(edited, ExperimentalData("reflections", entry.data_path)).findings
    for cause, chain_name, number in planted:
        positions = np.flatnonzero(
            (edited.residue_chain_name == chain_name) & (edited.number == number)
        )
        yield f"{cause} chain", [f for f in findings if f.first in positions and cause in f.message]
    benzene = [f for f in findings if f.component and f.component.name == "BNZ"]
    yield "added ligand", [f for f in benzene if "absent" in f.message]
    if len(ligand_xyz) >= MIN_LIGAND_ATOMS:
        blobs = [f for f in findings if "unmodelled blob" in f.message]
        yield (
            "deleted ligand",
            [f for f in blobs if np.linalg.norm(ligand_xyz - f.location, axis=1).min() < 2],
        )


def main(data, tables, part):
    severities = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        for entry in list_entries(data, tables, "reflections", part):
            if (
                entry.resolution <= MAX_RESOLUTION
                and len(valdb.read(entry.model_path)) >= MIN_RESIDUES
                and read_reflections(entry.data_path).kind != "map coefficients"
            ):
                for name, findings in iter_outcomes(entry, Path(directory)):
                    severities[name].append([finding.severity for finding in findings])
    for name, outcomes in severities.items():
        warned_count = sum(bool({"error", "warning"} & set(outcome)) for outcome in outcomes)
        print(
            f"{name}: {sum(map(bool, outcomes))} of {len(outcomes)} reported, "
            f"{warned_count} as a warning or error"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
