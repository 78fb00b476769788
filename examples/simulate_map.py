"""Write a simulated cryo-EM map of lysozyme, and a model in which one side chain is misplaced.

Usage: python examples/simulate_map.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import gemmi
import numpy as np
from scipy.spatial.transform import Rotation

RESOLUTION = 2.5  # Å
MISPLACED_RESIDUE = "20"  # a tyrosine


def read_lysozyme() -> gemmi.Structure:
    """Return the protein of 1dpx in a box with a margin of 8 Å, as a cryo-EM model would be."""
    structure = gemmi.read_structure(str(Path(__file__).with_name("1dpx.pdb")))
    structure.remove_ligands_and_waters()
    box = structure.calculate_box(margin=8)
    structure[0].transform_pos_and_adp(gemmi.Transform(gemmi.Mat33(), -box.minimum))
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(*box.get_size(), 90, 90, 90), "P 1"
    return structure


def write_map(structure: gemmi.Structure, path: Path) -> None:
    calculator = gemmi.DensityCalculatorE()
    calculator.d_min, calculator.blur = RESOLUTION, 20
    calculator.set_grid_cell_and_spacegroup(structure)
    calculator.put_model_density_on_grid(structure[0])
    coefficients = gemmi.transform_map_to_f_phi(calculator.grid).prepare_asu_data(dmin=RESOLUTION)
    ccp4 = gemmi.Ccp4Map()
    ccp4.grid = coefficients.transform_f_phi_to_map(exact_size=calculator.grid.shape)
    ccp4.update_ccp4_header()
    ccp4.write_ccp4_map(str(path))


def write_misbuilt_model(structure: gemmi.Structure, path: Path) -> None:
    """Write `structure` with χ1 of `MISPLACED_RESIDUE` rotated by 120°."""
    residue = structure[0]["A"][MISPLACED_RESIDUE][0]
    ca, cb = (np.array(residue[name][0].pos.tolist()) for name in ("CA", "CB"))
    rotation = Rotation.from_rotvec(120 * (cb - ca) / np.linalg.norm(cb - ca), degrees=True)
    for atom in residue:
        if atom.name not in ("N", "CA", "C", "O"):
            atom.pos = gemmi.Position(*(rotation.apply(atom.pos.tolist() - cb) + cb))
    model = gemmi.Structure()
    model.add_model(structure[0])
    model.info["_struct.title"] = "Lysozyme with a misplaced side chain, in a simulated map"
    model.raw_remarks = [f"REMARK   2 RESOLUTION. {RESOLUTION:7.2f} ANGSTROMS."]
    model.write_pdb(str(path))


def write_example(output_directory: Path) -> tuple[Path, Path]:
    """Write the model and the map to `output_directory`, and return their paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = output_directory / "misbuilt.pdb", output_directory / "simulated.mrc"
    structure = read_lysozyme()
    write_map(structure, paths[1])
    write_misbuilt_model(structure, paths[0])
    return paths


if __name__ == "__main__":
    write_example(Path(sys.argv[1]))
