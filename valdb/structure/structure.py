"""The amino acids of a protein model as parallel arrays, and functions that derive copies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from valdb.structure.amino_acids import CA, HAS_ATOM, ONE_LETTER_CODES, SLOT_COUNT, C, N
from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray
from valdb.structure.atomic_model import AtomicModel, ComponentType

MAX_PEPTIDE_BOND_LENGTH = 2.0  # Å from C to the next N; the bond itself is 1.33 Å

_Value = TypeVar("_Value")

_PER_RESIDUE_FIELDS = (
    *("residue_type", "residue_name", "modified", "chain", "number", "insertion"),
    *("b_factor", "occupancy", "conformer", "model_atom_index"),
)


@dataclass(frozen=True)
class Metadata:
    """Metadata from a file's header; None where a value is absent."""

    header_id: str | None = None
    title: str | None = None
    method: str | None = None
    resolution: float | None = None
    deposited: date | None = None
    released: date | None = None
    revised: date | None = None
    obsolete: bool = False
    software: str | None = None
    """The refinement program."""
    r_free: float | None = None
    emdb_id: str | None = None
    uniprot: dict[str, str] = field(default_factory=dict)
    """The accession of each chain that has one."""
    molecules: dict[str, str] = field(default_factory=dict)
    """The molecule name of each chain that has one."""
    organisms: dict[str, str] = field(default_factory=dict)
    """The source organism of each chain that has one."""


@dataclass(frozen=True, eq=False)
class AssemblyGenerator:
    """Chains, as indices into `chain_names`, copied by each operator: (copies, 3, 4), [R | t]."""

    chains: IntArray
    operators: FloatArray


@dataclass(frozen=True, eq=False)
class Assembly:
    """The definition of one biological assembly."""

    name: str
    generators: tuple[AssemblyGenerator, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """The amino-acid residues of a file's first model: one conformer, heavy atoms only.

    Residues run chain by chain, from N to C; atoms run residue by residue, in slot order. A
    modified residue has its parent's type and only the atoms that its parent has.
    """

    xyz: FloatArray
    """(atoms, 3): the coordinates in Å."""
    atom_residue: IntArray
    """(atoms,): the index of each atom's residue."""
    atom_slot: IntArray  # (atoms,) see amino_acids.RESIDUE_ATOMS

    residue_type: IntArray  # (residues,) see amino_acids.RESIDUE_TYPES
    residue_name: StrArray
    """(residues,): MSE for selenomethionine, but HIS for CHARMM's HSD."""
    modified: BoolArray  # (residues,)
    chain: IntArray  # (residues,) index into chain_names
    number: IntArray
    """(residues,): the author's residue number."""
    insertion: StrArray
    """(residues,): the author's insertion code, or an empty string."""

    # By slot, and 0 where there is no atom.
    b_factor: FloatArray  # (residues, slots), Å²
    occupancy: FloatArray  # (residues, slots)
    conformer: IntArray  # (residues, slots) the character code of the altloc, or 0

    # (residues, slots) each atom's index in `atomic_model`, or -1 where the file has no such atom
    model_atom_index: IntArray
    atomic_model: AtomicModel  # as read: an edited copy of the structure keeps the file's atoms

    chain_names: tuple[str, ...]
    # By chain name, in one-letter code: the declared sequence, with its unmodelled residues
    full_sequences: dict[str, str] = field(default_factory=dict)
    assemblies: tuple[Assembly, ...] = ()
    metadata: Metadata = field(default_factory=Metadata)
    name: str = ""
    notes: tuple[str, ...] = ()
    """Messages about what reading repaired or omitted."""
    sha256: str | None = None  # of the file that it was read from

    def __len__(self) -> int:
        return len(self.residue_type)

    @cached_property
    def model_atoms(self) -> IntArray:
        """(atoms,): each atom's index in `atomic_model`."""
        return self.model_atom_index[self.atom_residue, self.atom_slot]

    @cached_property
    def model_residues(self) -> IntArray:
        """(residues,): each residue's index in `atomic_model`."""
        residues: IntArray = self.atomic_model.residue_index[self.model_atom_index.max(axis=1)]
        return residues

    @cached_property
    def model_positions(self) -> IntArray:
        """For each residue of `atomic_model`, its position here; -1 if it is no amino acid."""
        model = self.atomic_model
        positions = np.full(len(model.residue_type), -1)
        positions[model.residue_index[self.model_atoms]] = self.atom_residue
        # A conformer of another residue type shares the position of the conformer that is here.
        is_other = (positions < 0) & (model.residue_type == ComponentType.AMINO_ACID)
        if is_other.any():
            labels = self.residue_chain_name, self.number, self.insertion
            by_label = {label: position for position, label in enumerate(zip(*labels, strict=True))}
            others = model.chain_name[is_other], model.number[is_other], model.insertion[is_other]
            positions[is_other] = [by_label.get(label, -1) for label in zip(*others, strict=True)]
        return positions

    def __repr__(self) -> str:
        return f"<Structure {self.name}: {len(self.chain_names)} chains, {len(self)} residues>"

    @cached_property
    def atom_index(self) -> IntArray:
        """(residues, slots): each atom's row in `xyz`, or -1 where there is none."""
        index = np.full((len(self), SLOT_COUNT), -1, np.int32)
        index[self.atom_residue, self.atom_slot] = np.arange(len(self.xyz), dtype=np.int32)
        return index

    def get_coordinates(self, slot: int) -> FloatArray:
        """Return the (residues, 3) coordinates of the atom in `slot`; NaN where it is missing."""
        rows = self.atom_index[:, slot]
        positions = self.xyz.take(rows, axis=0)
        positions[rows < 0] = np.nan
        return positions

    @cached_property
    def ca(self) -> FloatArray:
        """(residues, 3); NaN where CA is missing."""
        return self.get_coordinates(CA)

    @cached_property
    def missing_atoms(self) -> BoolArray:
        """(residues, slots): the atoms that a residue's type has and the model lacks."""
        is_missing: BoolArray = HAS_ATOM[self.residue_type] & (self.atom_index < 0)
        return is_missing

    @cached_property
    def lacks_backbone(self) -> BoolArray:
        """(residues,): whether N, CA or C is missing."""
        is_incomplete: BoolArray = np.logical_or.reduce(self.missing_atoms[:, : C + 1], axis=1)
        return is_incomplete

    @cached_property
    def has_alternates(self) -> BoolArray:
        """(residues,): whether the file has alternate conformers of the residue."""
        has_altloc: BoolArray = np.logical_or.reduce(self.conformer != 0, axis=1)
        return has_altloc

    @cached_property
    def bonded_to_next(self) -> BoolArray:
        """(residues,): whether a peptide bond joins a residue to the following one."""
        return detect_peptide_bonds(self.get_coordinates(C), self.get_coordinates(N), self.chain)

    @cached_property
    def bonded_to_previous(self) -> BoolArray:
        return np.roll(self.bonded_to_next, 1)

    @property
    def segment_index(self) -> IntArray:
        """(residues,): an index that increments at each chain start and chain break."""
        return np.cumsum(~self.bonded_to_previous)

    @property
    def residue_chain_name(self) -> StrArray:
        """(residues,): the author's chain name."""
        return np.array(self.chain_names, dtype=str)[self.chain]

    @cached_property
    def sequences(self) -> tuple[str, ...]:
        """The modelled residues of each chain, in one-letter code."""
        letters = (
            np.frombuffer(ONE_LETTER_CODES.encode(), np.uint8)[self.residue_type].tobytes().decode()
        )
        bounds = np.searchsorted(self.chain, np.arange(len(self.chain_names) + 1))
        return tuple(map(letters.__getitem__, map(slice, bounds[:-1], bounds[1:])))


def cache_per_structure(function: Callable[[Structure], _Value]) -> Callable[[Structure], _Value]:
    """Cache `function` for the lifetime of each structure. Callers must not modify the result."""
    cache: WeakKeyDictionary[Structure, _Value] = WeakKeyDictionary()

    @wraps(function)
    def get_cached(structure: Structure) -> _Value:
        if structure not in cache:
            cache[structure] = function(structure)
        return cache[structure]

    return get_cached


def detect_peptide_bonds(carbon: FloatArray, nitrogen: FloatArray, chain: IntArray) -> BoolArray:
    """Return a (residues,) mask: whether `carbon` is bonded to the next `nitrogen` in `chain`."""
    bond = nitrogen[1:] - carbon[:-1]
    is_bonded = np.zeros(len(chain), bool)
    is_bonded[:-1] = np.einsum("ij,ij->i", bond, bond) <= MAX_PEPTIDE_BOND_LENGTH**2
    is_bonded[:-1] &= chain[1:] == chain[:-1]
    return is_bonded


def get_slot_coordinates(structure: Structure) -> FloatArray:
    """Return the (residues, slots, 3) coordinates of `structure`; NaN for missing atoms."""
    xyz = np.full((*structure.atom_index.shape, 3), np.nan)
    xyz[structure.atom_residue, structure.atom_slot] = structure.xyz
    return xyz


def replace_atoms(structure: Structure, xyz: FloatArray) -> Structure:
    """Return `structure` with the atoms `xyz`, in the layout of `get_slot_coordinates`."""
    residue, slot = np.nonzero(~np.isnan(xyz[..., 0]))
    return replace(
        structure,
        xyz=xyz[residue, slot],
        atom_residue=residue.astype(structure.atom_residue.dtype),
        atom_slot=slot.astype(structure.atom_slot.dtype),
    )


def select_residues(structure: Structure, mask: BoolArray) -> Structure:
    """Return the residues of `structure` in `mask`, without assemblies.

    Chains keep their indices, even if they become empty.
    """
    atom_mask = mask[structure.atom_residue]
    new_index = np.cumsum(mask, dtype=structure.atom_residue.dtype) - 1
    return replace(
        structure,
        xyz=structure.xyz[atom_mask],
        atom_residue=new_index[structure.atom_residue[atom_mask]],
        atom_slot=structure.atom_slot[atom_mask],
        assemblies=(),
        **{name: getattr(structure, name)[mask] for name in _PER_RESIDUE_FIELDS},
    )
