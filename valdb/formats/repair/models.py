"""Reduce the models of a file to the single structure that is scored.

An assembly that stores each copy as a MODEL is merged. Of an ensemble or trajectory, only the first
model is used.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import gemmi
import numpy as np

from valdb.errors import ValdbError
from valdb.formats.atom_table import AtomTable, pack_name, unpack_name
from valdb.formats.messages import format_list
from valdb.formats.repair.editing import (
    clear_mmcif_labels,
    iter_unused_chain_names,
    translate_atoms,
)
from valdb.formats.repair.periodic_box import compute_unwrapping_shifts, count_wrapped_residues
from valdb.formats.repair.placeholders import remove_placeholder_atoms
from valdb.formats.repair.residues import CA_CA_DISTANCE_RANGE
from valdb.structure.amino_acids import UNMODIFIED_NAMES
from valdb.structure.arrays import FloatArray, IntArray

_COPY_CONTACT_DISTANCE = 10.0  # Å between CA or P atoms of copies in contact
_MAX_OVERLAP_FRACTION = 0.02  # of the residues; a few may lie on an axis of symmetry
_MAX_RADIAL_RMSD = 2.0  # Å, root mean square difference of the distances from the centre

_AMINO_ACID_NAMES = UNMODIFIED_NAMES | {"MSE"}
_MIN_WRAPPED_RESIDUES = 3  # one or two are more likely misplaced atoms


@dataclass(frozen=True)
class ParsedModel:
    structure: gemmi.Structure
    atoms: AtomTable
    notes: tuple[str, ...]

    @classmethod
    def from_gemmi(cls, structure: gemmi.Structure, notes: Sequence[str] = ()) -> "ParsedModel":
        """Keep only the first model of `structure`, and uppercase its amino acid names."""
        del structure[1:]
        if not len(structure) or not structure[0].count_atom_sites():
            raise ValdbError("no atoms read: its first model is empty.")
        atoms = AtomTable(structure)
        names = set(map(unpack_name, np.unique(atoms.residue_name[atoms.alpha_carbons]).tolist()))
        if lowercase_names := [
            name for name in names - _AMINO_ACID_NAMES if name.upper() in _AMINO_ACID_NAMES
        ]:
            for name in lowercase_names:
                structure.rename_residues(name, name.upper())
            atoms = AtomTable(structure)
        return cls(structure, atoms, tuple(notes))


@dataclass(frozen=True)
class ParsedModels:
    first: ParsedModel
    remaining_count: int = 0
    remaining: Iterable[ParsedModel] = ()  # parsed lazily

    def to_single_model(self, method: str | None) -> ParsedModel:
        """Return the merged models if they form an assembly, or else the first model, unwrapped."""
        structure, atoms, notes = self.first.structure, self.first.atoms, list(self.first.notes)
        atoms, placeholder_notes = remove_placeholder_atoms(structure, atoms)
        notes += placeholder_notes
        count_text = f"{self.remaining_count + 1:,} models"
        if (
            self.remaining_count
            and "NMR" not in (method or "")
            and (others := self._find_assembly_copies(atoms))
        ):
            renamed = merge_models(structure, [model.structure for model in others])
            names = f", with the new chain IDs {format_list(renamed)}" if renamed else ""
            return ParsedModel.from_gemmi(
                structure, [*notes, f"Its {count_text} were read as one assembly{names}."]
            )
        if self.remaining_count:
            notes.insert(0, f"Only the first of its {count_text} was used.")
        is_experimental = method not in (None, "THEORETICAL MODEL")
        if (
            shift := compute_unwrapping_shifts(structure, atoms, is_experimental=is_experimental)
        ) is not None:
            translate_atoms(structure, atoms, shift)
            notes.append("The protein was split by its periodic box, and was unwrapped.")
        elif (
            not is_experimental
            and (wrapped_count := count_wrapped_residues(atoms)) >= _MIN_WRAPPED_RESIDUES
        ):
            notes.append(
                f"{wrapped_count:,} residues are split, as by a periodic boundary, "
                "and were scored as is. Save the model unwrapped, "
                "or with its box as a unit cell in P 1."
            )
        return ParsedModel(structure, atoms, tuple(notes))

    def _find_assembly_copies(self, first_atoms: AtomTable) -> list[ParsedModel]:
        """Return the remaining models if they form an assembly with `first_atoms`, or else []."""
        others, traces = [], [extract_trace_coordinates(first_atoms)]
        for model in self.remaining:
            others.append(model)
            traces.append(extract_trace_coordinates(model.atoms))
            if not is_possible_copy(traces[0], traces[-1]):
                return []
        return others if len(others) == self.remaining_count and is_assembly(traces) else []


def extract_trace_coordinates(atoms: AtomTable) -> FloatArray:
    """Return the (n, 3) finite coordinates of the CA and C4' atoms in `atoms`."""
    xyz = atoms.xyz[np.union1d(atoms.alpha_carbons, np.flatnonzero(atoms.name == pack_name("C4'")))]
    return np.compress(np.isfinite(xyz).all(axis=1), xyz, axis=0)


def is_possible_copy(first: FloatArray, second: FloatArray) -> bool:
    """Return whether the traces `first` and `second` can be copies in one assembly.

    They must not overlap and, if equal in length, must have the same shape.
    """
    if not len(first) or not len(second):
        return False
    if len(first) == len(second):
        radii = [np.linalg.norm(trace - trace.mean(axis=0), axis=1) for trace in (first, second)]
        if np.sqrt(np.mean((radii[0] - radii[1]) ** 2)) > _MAX_RADIAL_RMSD:
            return False
        if np.median(np.linalg.norm(first - second, axis=1)) < CA_CA_DISTANCE_RANGE[0]:
            return False
    return _find_models_in_contact([first, second]) is not None


def is_assembly(traces: Sequence[FloatArray]) -> bool:
    """Return whether no `traces` overlap and each is in contact with another."""
    models_in_contact = _find_models_in_contact(traces)
    return models_in_contact is not None and len(models_in_contact) == len(traces)


def merge_models(first: gemmi.Structure, others: Sequence[gemmi.Structure]) -> list[str]:
    """Add the chains of `others` to `first`. Return the new names of the renamed chains."""
    unused_names = iter_unused_chain_names(
        chain.name for structure in (first, *others) for chain in structure[0]
    )
    used_names = {chain.name for chain in first[0]}
    renamed: list[str] = []
    for other in others:
        names = dict.fromkeys(chain.name for chain in other[0])
        new_names = {name: next(unused_names) for name in names if name in used_names}
        for chain in other[0]:
            chain.name = new_names.get(chain.name, chain.name)
            for residue in chain:
                clear_mmcif_labels(residue)
            first[0].add_chain(chain)
        used_names.update(names)
        renamed += new_names.values()
    first.assemblies.clear()  # they have been applied
    return renamed


def _find_models_in_contact(traces: Sequence[FloatArray]) -> IntArray | None:
    """Return the indices of the `traces` in contact with another, or None if they overlap."""
    from valdb.structure.neighbors import CoincidentAtomsError, find_neighbor_pairs

    xyz = np.concatenate(traces)
    model = np.repeat(np.arange(len(traces)), list(map(len, traces)))

    def find_contact_atoms(distance: float) -> IntArray:
        first, second = find_neighbor_pairs(xyz, distance).T
        return np.unique(first[model[first] != model[second]])

    try:
        if len(find_contact_atoms(CA_CA_DISTANCE_RANGE[0])) > _MAX_OVERLAP_FRACTION * len(xyz):
            return None
        return np.unique(model[find_contact_atoms(_COPY_CONTACT_DISTANCE)])
    except CoincidentAtomsError:
        return None
