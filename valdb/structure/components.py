"""The chemistry of one residue name: its heavy atoms, their hydrogens and their bonds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from valdb.structure.arrays import BoolArray, FloatArray, IntArray

HYDROGEN, CARBON, NITROGEN, OXYGEN, PHOSPHORUS, SULFUR, SELENIUM = 1, 6, 7, 8, 15, 16, 34
DEUTERIUM = 119  # gemmi's element index


class Targets(NamedTuple):
    """Target values of one kind, with the indices of the atoms that define each."""

    atoms: IntArray  # (targets, 2, 3 or 4)
    value: FloatArray
    sigma: FloatArray


class Restraints(NamedTuple):
    """The expected geometry of a component's heavy atoms."""

    bonds: Targets  # Å
    angles: Targets  # degrees; the vertex is the middle atom
    chiral_centers: IntArray  # (centers, 4) a center and three neighbors with a positive volume
    planes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class ChemicalComponent:
    """One dictionary entry. Arrays and tuples have one item per heavy atom, except for bonds."""

    name: str
    category: str  # `_chem_comp.type` in lower case, such as "l-peptide linking"
    parent: str | None  # the standard residue that a modified one derives from
    atom_names: tuple[str, ...]
    alternate_names: tuple[str, ...]  # as written before wwPDB's remediation of 2007
    hydrogen_names: tuple[tuple[str, ...], ...]
    hydrogen_xyz: Mapping[str, Sequence[float]]  # ideal coordinates by hydrogen name, Å
    element: IntArray  # atomic number
    is_leaving: BoolArray  # absent where the component is linked, as OXT or a sugar's O1
    is_aromatic: BoolArray
    is_stereocenter: BoolArray
    ideal_xyz: FloatArray  # (atoms, 3), Å; NaN if the dictionary has no coordinates
    bonds: IntArray  # (bonds, 2) atom indices
    bond_order: IntArray  # (bonds,) 1, 2 or 3, in Kekulé form
    restraints: Restraints | None = None  # only from a restraint dictionary; the CCD has none

    def __len__(self) -> int:
        return len(self.atom_names)

    def __repr__(self) -> str:
        return f"<ChemicalComponent {self.name}: {len(self)} heavy atoms>"

    @cached_property
    def neighbors(self) -> tuple[tuple[int, ...], ...]:
        """The indices of the heavy atoms bonded to each atom, in ascending order."""
        neighbors: list[list[int]] = [[] for _ in self.atom_names]
        for first, second in self.bonds.tolist():
            neighbors[first].append(second)
            neighbors[second].append(first)
        return tuple(tuple(sorted(indices)) for indices in neighbors)
