"""Every atom of a file's first model, as parallel arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray

_MIN_CHAIN_OCCUPANCY = np.float32(0.1)
# Two atoms with this total occupancy are both present in at least a tenth of the molecules.
_MIN_COEXISTING_OCCUPANCY = 1.095

DUMMY_RESIDUE_NAME = "DUM"  # marks a position that is no atom, such as the membrane planes of OPM


class ComponentType(IntEnum):
    """The chemical class of a residue. A free amino acid is a `LIGAND`."""

    AMINO_ACID = 0
    NUCLEOTIDE = 1
    LIGAND = 2
    SUGAR = 3
    METAL = 4
    WATER = 5


class UnitCell(NamedTuple):
    """Edge lengths in Å and angles in degrees."""

    a: float
    b: float
    c: float
    alpha: float
    beta: float
    gamma: float


class RefinementParameters(NamedTuple):
    """What a crystal's structure factors depend on, beside the arrays of `AtomicModel`."""

    anisotropic_u: FloatArray  # (atoms, 3, 3), Å²; 0 for an isotropic atom
    tls_u: FloatArray  # (atoms, 3, 3), Å²: the displacement of the atom's TLS group, or 0
    ncs_operators: FloatArray  # (copies, 3, 4) [R | t] of the copies that the file omits


@dataclass(frozen=True, eq=False, repr=False)
class AtomicModel:
    """All atoms in file order, including hydrogens, alternate conformers, ligands and waters.

    The atoms of a residue are contiguous. Selections are boolean masks over the atoms.
    """

    xyz: FloatArray  # (atoms, 3), Å
    element: IntArray  # (atoms,) gemmi's element index: the atomic number, 0 if unknown, 119 for D
    atom_name: NDArray[np.bytes_]  # (atoms,)
    altloc: NDArray[np.bytes_]  # (atoms,) b"" for an atom that all conformers share
    occupancy: FloatArray  # (atoms,)
    b_factor: FloatArray  # (atoms,) Å²
    residue_index: IntArray  # (atoms,) index into the residue arrays

    residue_type: IntArray  # (residues,) a ComponentType
    residue_name: StrArray  # (residues,) as written in the file
    component_name: StrArray  # (residues,) wwPDB's name: HIS for CHARMM's HSD, HOH for SOL
    chain_name: StrArray  # (residues,) the author's
    number: IntArray  # (residues,) the author's
    insertion: StrArray  # (residues,) the author's insertion code, or ""

    links: IntArray  # (links, 2) atom indices of the covalent links that the file declares
    cell: UnitCell | None  # None if the file has none, or the 1 Å placeholder
    space_group: str | None  # Hermann–Mauguin symbol; None without a cell
    to_fractional: FloatArray  # (3, 4) [M | t] from `xyz` to fractions of the cell
    # None without a cell. Deferred, because gemmi returns these values one atom at a time.
    load_refinement_parameters: Callable[[], RefinementParameters] | None
    plddt: FloatArray | None = None  # (atoms,) ModelCIF's metric for the atom's residue, or NaN
    names_predictor: bool = False  # whether the header names a program that writes pLDDT as B

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"<AtomicModel: {len(self.residue_type)} residues, {len(self)} atoms>"

    @cached_property
    def effective_occupancy(self) -> FloatArray:
        """(atoms,): the occupancy that every rule uses.

        If no atom of the file is fully occupied, occupancies are relative to the highest. So are
        those of a polymer chain with none of 0.1 or more, where 0 throughout counts as 1.
        """
        occupancy = np.nan_to_num(self.occupancy, nan=1).clip(0, 1)
        if not occupancy.any():
            return np.ones_like(occupancy)
        occupancy /= occupancy.max()
        if occupancy.min() >= _MIN_CHAIN_OCCUPANCY:
            return occupancy
        chain = np.unique(self.chain_name, return_inverse=True)[1][self.residue_index]
        is_polymer = self.select_type(ComponentType.AMINO_ACID, ComponentType.NUCLEOTIDE)
        chain_maximum = np.zeros(chain.max() + 1, occupancy.dtype)
        np.maximum.at(chain_maximum, chain, occupancy * is_polymer)
        maximum = chain_maximum[chain]
        relative = np.divide(occupancy, maximum, out=np.ones_like(occupancy), where=maximum > 0)
        return np.where(is_polymer & (maximum < _MIN_CHAIN_OCCUPANCY), relative, occupancy)

    def mask_coexisting_pairs(self, atoms: IntArray) -> BoolArray:
        """Return whether the occupancies of each pair of `atoms`, (..., 2), make both coexist."""
        must_coexist: BoolArray = (
            self.effective_occupancy[atoms].sum(axis=-1) > _MIN_COEXISTING_OCCUPANCY
        )
        return must_coexist

    def mask_compatible_altlocs(self, first: IntArray, second: IntArray) -> BoolArray:
        """Return whether each atom in `first` shares a conformer with its partner in `second`."""
        first_code, second_code = self.altloc.view(np.uint8)[[first, second]]
        is_shared = (first_code == 0) | (second_code == 0)
        is_compatible: BoolArray = is_shared | (first_code == second_code)
        return is_compatible

    def select_type(self, *residue_types: ComponentType) -> BoolArray:
        """Return an (atoms,) mask of the atoms whose residue has one of `residue_types`."""
        is_selected = np.zeros(len(ComponentType), bool)
        is_selected[list(residue_types)] = True
        return is_selected.take(self.residue_type).take(self.residue_index)


def mask_consecutive_numbers(number: IntArray, insertion: StrArray) -> BoolArray:
    """Return a (residues - 1,) mask: the next residue has the next `number` or `insertion` code.

    Insertion codes may also descend, as in 1B, 1A, 1.
    """
    step = np.diff(number)
    is_consecutive: BoolArray = step == 1
    if len(first := np.flatnonzero(step == 0)):
        letters = np.strings.upper(insertion[[first, first + 1]]).astype("U1").view(np.int32)
        codes = np.where(letters == 0, ord("A") - 1, letters)
        is_consecutive[first] = np.abs(codes[1] - codes[0]) == 1
    return is_consecutive
