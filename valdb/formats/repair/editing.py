"""Apply repairs to the gemmi structure, which is what exports write."""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, count, product

import gemmi
import numpy as np

from valdb.formats.atom_table import AtomTable, unpack_name
from valdb.structure.arrays import BoolArray, FloatArray, IntArray

_CHAIN_ID_CHARACTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits


@dataclass(frozen=True)
class AtomLabels:
    """The new labels for each row of an `AtomTable`."""

    chain: IntArray
    number: IntArray
    insertion: IntArray
    in_polymer: BoolArray  # overrides the entity type in the file
    order: IntArray  # the row indices in output order

    @classmethod
    def from_atom_table(cls, atoms: AtomTable) -> "AtomLabels":
        atom_count = len(atoms.name)
        columns = atoms.chain.copy(), atoms.number.copy(), atoms.insertion.copy()
        return cls(*columns, np.zeros(atom_count, bool), np.arange(atom_count))


def iter_unused_chain_names(used_names: Iterable[str]) -> Iterator[str]:
    """Yield the chain IDs that are not in `used_names`, shortest first."""
    names = (
        "".join(characters)
        for length in count(1)
        for characters in product(_CHAIN_ID_CHARACTERS, repeat=length)
    )
    excluded = set(used_names)
    return (name for name in names if name not in excluded)


def apply_labels(model: gemmi.Structure, labels: AtomLabels) -> None:
    """Rebuild the chains and residues of `model` from `labels`.

    Chains that are split from a chain are added to that chain's assemblies.
    """
    sources = [(chain.name, residue) for chain in model[0] for residue in chain]
    sizes = np.array([len(residue) for _, residue in sources])
    first_rows = (sizes.cumsum() - sizes).tolist()
    source = np.repeat(np.arange(len(sources)), sizes)
    columns = [
        column[labels.order] for column in (source, labels.chain, labels.number, labels.insertion)
    ]
    is_boundary = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    starts = np.flatnonzero(np.append(True, is_boundary))
    runs = zip(
        np.split(labels.order, starts[1:]),
        *(column[starts].tolist() for column in columns),
        strict=True,
    )

    rebuilt = gemmi.Model(model[0].num)
    chain_by_subchain: dict[str, str] = {}  # the chain that retains each label_asym_id
    moves: set[tuple[str, str, str]] = set()
    for rows, source_index, packed_name, number, insertion in runs:
        (old_name, old_residue), name = sources[source_index], unpack_name(packed_name)
        if not len(rebuilt) or rebuilt[-1].name != name:
            rebuilt.add_chain(name)
        is_complete = len(rows) == len(old_residue)
        residue = rebuilt[-1].add_residue(
            old_residue
            if is_complete
            else _copy_partial_residue(old_residue, rows - first_rows[source_index])
        )
        if old_residue.seqid.num is not None:
            residue.seqid = gemmi.SeqId(number, chr(insertion))
        if labels.in_polymer[rows[0]]:
            residue.entity_type = gemmi.EntityType.Polymer
        keeps_label = (
            model.input_format != gemmi.CoorFormat.Pdb
            and residue.entity_type == old_residue.entity_type
            and chain_by_subchain.setdefault(old_residue.subchain, name) == name
        )
        if name != old_name and not keeps_label:
            moves.add((old_name, old_residue.subchain, name))
            clear_mmcif_labels(residue)
    del model[0]
    model.add_model(rebuilt)
    for generator in (
        generator for assembly in model.assemblies for generator in assembly.generators
    ):
        chains, subchains = set(generator.chains), set(generator.subchains)
        added = {
            new_name for chain, label, new_name in moves if chain in chains or label in subchains
        }
        generator.chains = sorted(chains | added)


def clear_mmcif_labels(residue: gemmi.Residue) -> None:
    """Clear the mmCIF labels of `residue`. They are reassigned when the model is written."""
    residue.subchain, residue.entity_id, residue.label_seq = "", "", None


def _copy_partial_residue(residue: gemmi.Residue, atom_indices: IntArray) -> gemmi.Residue:
    copy = gemmi.Residue()
    for field in ("name", "segment", "het_flag", "entity_type", "entity_id", "subchain"):
        setattr(copy, field, getattr(residue, field))
    for index in atom_indices.tolist():
        copy.add_atom(residue[index])
    return copy


def translate_atoms(model: gemmi.Structure, atoms: AtomTable, shift: FloatArray) -> None:
    """Add `shift`, (atoms, 3) in Å, to the coordinates in both `model` and `atoms`."""
    is_moved: BoolArray = np.logical_or.reduce(shift != 0, axis=1)
    atoms.xyz[is_moved] = (atoms.xyz[is_moved] + shift[is_moved]).round(6)
    coordinates = iter(atoms.xyz[is_moved].tolist())
    all_atoms = (atom for chain in model[0] for residue in chain for atom in residue)
    for atom in compress(all_atoms, is_moved.tolist()):
        atom.pos = gemmi.Position(*next(coordinates))
