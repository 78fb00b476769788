"""Suggested fixes: injected errors that are corrected, and suggestions on deposited models.

Usage: density_suggestions.py DATA_DIRECTORY TABLE_DIRECTORY development|test

X-ray maps are calculated again from each damaged model.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from density_data import DensityEntry, list_entries

import valdb
from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.check import compute_fit
from valdb.density.conformers import rotate_torsions
from valdb.density.fit import Suggestion
from valdb.density.suggestions import MAX_PEPTIDE_RESOLUTION, suggest_fixes
from valdb.hbos import shipped_reference
from valdb.qmeanbrane import load_model
from valdb.stereochemistry.contours import load_default_contours
from valdb.structure.amino_acids import CA, PRO, RESIDUE_TYPES, C, N, O
from valdb.structure.geometry import CHI_SLOTS, compute_chi_angles
from valdb.structure.structure import Structure, get_slot_coordinates
from valdb.training.perturbations import rotate_about_axes

MAX_RESOLUTION = {"map": 3.3, "reflections": 2.8}
MAX_DEPOSITED_RESOLUTION = 2.5
FLIPPED_INTERVAL = 25
LARGE_TYPES = ("PHE", "TYR", "TRP", "HIS", "ARG", "LEU", "MET", "LYS", "GLN", "GLU")
TURNED_INTERVAL = 6  # every sixth large side chain is turned in one trial


def rotate_side_chains(structure: Structure, trial: int) -> tuple[Structure, np.ndarray]:
    """Return `structure` with large side chains turned by ±120° in χ1, and their positions."""
    is_large = np.isin(RESIDUE_TYPES, LARGE_TYPES)[structure.residue_type]
    is_large &= ~(structure.has_alternates | structure.missing_atoms.any(axis=1))
    positions = np.flatnonzero(is_large)[trial::TURNED_INTERVAL]
    degrees = np.random.default_rng(trial).choice([-120.0, 120.0], (len(positions), 1))
    xyz = get_slot_coordinates(structure)
    paths = CHI_SLOTS[structure.residue_type[positions]]
    xyz[positions] = rotate_torsions(xyz[positions], paths, degrees)
    return move_atoms(structure, xyz), positions


def move_atoms(structure: Structure, slot_xyz: np.ndarray) -> Structure:
    """Return `structure` and its atomic model with the coordinates `slot_xyz`."""
    xyz, model = slot_xyz[structure.atom_residue, structure.atom_slot], structure.atomic_model
    model_xyz = model.xyz.copy()
    model_xyz[structure.model_atoms] = xyz
    return replace(structure, xyz=xyz, atomic_model=replace(model, xyz=model_xyz))


def flip_peptides(structure: Structure) -> tuple[Structure, np.ndarray]:
    """Return `structure` with some peptides rotated by 180°, and their first positions."""
    is_plain = ~structure.has_alternates & ~structure.missing_atoms[:, O]
    is_next_plain = np.roll(is_plain & (structure.residue_type != PRO), -1)
    rows = np.flatnonzero(structure.bonded_to_next & is_plain & is_next_plain)[5::FLIPPED_INTERVAL]
    xyz, atoms = get_slot_coordinates(structure), (rows[:, None] + [0, 0, 1], [C, O, N])
    degrees = np.full(len(rows), 180.0)
    xyz[atoms] = rotate_about_axes(xyz[atoms], xyz[rows, CA], xyz[rows + 1, CA], degrees)
    return move_atoms(structure, xyz), rows


def measure_entry(entry: DensityEntry, kind: str, settings: CheckSettings) -> dict[str, tuple]:
    """Return a count and its total for each figure that applies to `entry`."""
    data = ExperimentalData(kind, entry.data_path, entry.resolution if kind == "map" else None)

    def list_suggestions(structure: Structure) -> list[Suggestion]:
        fit = compute_fit(structure, data)
        return suggest_fixes(CheckInput.from_structure(structure), settings, fit)

    structure = valdb.read(entry.model_path)
    is_sharp = entry.resolution <= MAX_DEPOSITED_RESOLUTION
    name = f"suggested as deposited, {'to' if is_sharp else 'over'} {MAX_DEPOSITED_RESOLUTION} Å"
    counts = {name: (len({fix.position for fix in list_suggestions(structure)}), len(structure))}
    errors = []
    for trial in range(2):
        turned, positions = rotate_side_chains(structure, trial)
        chi1 = np.full(len(structure), np.nan)
        for fix in list_suggestions(turned):
            chi1[fix.position] = fix.chi[0] if fix.chi else chi1[fix.position]
        errors += (chi1 - compute_chi_angles(structure)[:, 0])[positions].tolist()
    errors = abs((np.array(errors) + 180) % 360 - 180)
    counts["χ1 restored"] = (errors < 40).sum(), len(errors)
    counts["χ1 wrong"] = (errors >= 40).sum(), len(errors)
    if entry.resolution <= MAX_PEPTIDE_RESOLUTION:
        flipped, positions = flip_peptides(structure)
        found = [fix.position for fix in list_suggestions(flipped) if fix.is_backbone]
        counts["peptides restored"] = np.isin(positions, found).sum(), len(positions)
    return counts


def main(data: str, tables: str, part: str) -> None:
    settings = CheckSettings(shipped_reference(), load_model(), None, load_default_contours())
    for kind, max_resolution in MAX_RESOLUTION.items():
        results = []
        for entry in list_entries(Path(data), Path(tables), kind, part):
            if entry.resolution <= max_resolution:
                results.append(measure_entry(entry, kind, settings))
                figures = (
                    f"{name} {count}/{total}" for name, (count, total) in results[-1].items()
                )
                print(entry.name, entry.resolution, *figures, sep="\t")
        for name in sorted({name for result in results for name in result}):
            count, total = np.array([result[name] for result in results if name in result]).T
            median = np.median(count[total > 0] / total[total > 0])
            pooled = f"{count.sum() / total.sum():.1%} of {total.sum()}"
            print(f"{kind}: {name}: {pooled}; median of {len(total)} entries {median:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
