"""Editable atom lists, read from a PDB file and parsed back into a `Structure`."""

from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from valdb.formats.reading import parse_structure

BACKBONE_ATOM_NAMES = ("N", "CA", "C", "O")


@dataclass(frozen=True)
class EditableAtom:
    name: str
    residue: str
    chain: str
    number: int
    xyz: np.ndarray
    b_factor: float = 0.0
    occupancy: float = 1.0
    altloc: str = ""
    element: str = ""  # by default, the first letter of `name`
    record: str = "ATOM"


def read_atoms(path):
    return [
        EditableAtom(
            line[12:16].strip(),
            line[17:20],
            line[21],
            int(line[22:26]),
            np.array([float(line[start : start + 8]) for start in (30, 38, 46)]),
        )
        for line in path.read_text().splitlines()
        if line.startswith("ATOM") and line[12:16].strip() != "OXT"
    ]


def transform_atoms(atoms, chain, rotation=None, translation=(0, 0, 0)):
    rotation = np.eye(3) if rotation is None else rotation
    return [replace(atom, chain=chain, xyz=rotation @ atom.xyz + translation) for atom in atoms]


def format_atom_records(atoms):
    return "".join(
        f"{atom.record:6}{serial:5} {atom.name.ljust(3):>4}{atom.altloc:1}"
        f"{atom.residue:>3} {atom.chain}{atom.number:4}    "
        f"{atom.xyz[0]:8.3f}{atom.xyz[1]:8.3f}{atom.xyz[2]:8.3f}"
        f"{atom.occupancy:6.2f}{atom.b_factor:6.2f}{atom.element or atom.name[0]:>12}\n"
        for serial, atom in enumerate(atoms, start=1)
    )


def build_structure(atoms, header=""):
    return parse_structure((header + format_atom_records(atoms)).encode(), PurePath("edited.pdb"))


def build_tiled_assembly(chain, grid_indices, noise=0.0):
    """Return copies of `chain` at `grid_indices` (20 per row), with Gaussian `noise` in Å."""
    copy_index = np.arange(len(grid_indices))[:, None]
    shifts = 18.0 * np.column_stack([grid_indices % 20, grid_indices // 20, grid_indices * 0])
    xyz = (chain.xyz - chain.xyz.mean(axis=0) + shifts[:, None]).reshape(-1, 3)
    array_lengths = len(chain), len(chain.xyz)
    tiled = {
        name: np.tile(value, len(grid_indices))
        for name, value in vars(replace(chain)).items()
        if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) in array_lengths
    }
    return replace(
        chain,
        **tiled
        | {
            "xyz": xyz + np.random.default_rng(0).normal(0, noise, xyz.shape),
            "atom_residue": (chain.atom_residue + len(chain) * copy_index).ravel(),
            "chain": copy_index.repeat(len(chain)),
            "chain_names": tuple(map(str, grid_indices)),
        },
    )
