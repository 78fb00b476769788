"""The penalty of a chain that is docked wrongly to the rest of its assembly, or not at all.

Such a chain has lost the distances across its true interface. The model does not show where that
is, so all of its residues get one penalty, in log odds of lDDT.
"""

import numpy as np

from valdb.structure.alignment import mask_distinct_sequences
from valdb.structure.arrays import BoolArray, FloatArray, IntArray, StrArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.neighbors import build_cell_list, find_close_pairs
from valdb.structure.structure import Structure
from valdb.structure.symmetry import find_crystal_symmetry

_PENALTY_SCALE = 6.0  # matches the mean lDDT that the chains of a dimer lose with their interface
# Below that of any interface. The network rates a buried surface slightly lower than an exposed
# one, so with 0 here, separating the chains of a small interface would raise their scores.
_NO_CONTACT_QUALITY = -0.3
_MIN_DIVISOR_RESIDUES = 60  # limits the penalty of a peptide
_MIN_COPY_IDENTITY = 0.7  # copies in a crystal differ in their unmodeled residues
_NUCLEOTIDE_CONTACT_DISTANCE = 5.0  # Å


def compute_docking_penalties(
    deposited: Structure, source_chain: IntArray, pairs: IntArray, quality: FloatArray
) -> FloatArray:
    """Return the penalty of each chain of an assembly.

    Args:
        deposited: The structure from which the assembly is built.
        source_chain: For each chain of the assembly, its index in `deposited`.
        pairs: (interfaces, 2) chains of the assembly.
        quality: Each interface's predicted lDDT. NaN counts as correct.
    """
    if len(source_chain) < 2 or _may_hold_separate_copies(deposited):
        return np.zeros(len(source_chain))
    sequences = np.array(deposited.sequences)[source_chain]
    is_bound = _mask_nucleotide_binding_chains(deposited)[source_chain]
    docking_quality = _compute_docking_quality(
        sequences, is_bound, pairs, np.nan_to_num(quality, nan=1)
    )
    return convert_to_penalties(docking_quality, np.strings.str_len(sequences))


def convert_to_penalties(docking_quality: FloatArray | float, lengths: IntArray) -> FloatArray:
    """Return the penalties of two or more chains of `lengths`, given their interfaces' lDDT.

    An interface grows about as the square root of the smaller chain's length.
    """
    smaller_length = np.minimum(lengths, np.sort(lengths)[-2])
    interface_fraction = np.sqrt(smaller_length) / np.maximum(lengths, _MIN_DIVISOR_RESIDUES)
    penalties: FloatArray = _PENALTY_SCALE * interface_fraction * (1 - docking_quality) ** 2
    return penalties


def _compute_docking_quality(
    sequences: StrArray, is_bound: BoolArray, pairs: IntArray, quality: FloatArray
) -> FloatArray:
    """Return the lower of each chain's best interface and its mean link to the other sequences.

    Two sequences are linked by the weakest interface on the best path between them. Chains that
    are `is_bound` to a nucleic acid need no interface.
    """
    best_quality = np.where(is_bound, 1, _NO_CONTACT_QUALITY)
    np.maximum.at(best_quality, pairs, quality[:, None])
    distinct, entity = np.unique(sequences, return_inverse=True)
    if len(distinct) == 1:
        return best_quality
    link = np.full((len(distinct), len(distinct)), _NO_CONTACT_QUALITY, np.float32)
    link[np.ix_(entity[is_bound], entity[is_bound])] = 1
    np.maximum.at(link, (entity[pairs], entity[pairs[:, ::-1]]), quality[:, None])
    for via in range(len(distinct)):  # Floyd–Warshall, for the widest paths
        link = np.maximum(link, np.minimum.outer(link[via], link[via]))
    weight = np.strings.str_len(distinct) * (1 - np.eye(len(distinct)))
    docking_quality: FloatArray = np.minimum(best_quality, np.average(link, 1, weight)[entity])
    return docking_quality


def _may_hold_separate_copies(structure: Structure) -> bool:
    """Return whether `structure` is a crystal with copies of a chain and no assembly records."""
    return (
        not structure.assemblies
        and find_crystal_symmetry(structure.atomic_model, structure.metadata.method) is not None
        and not mask_distinct_sequences(structure.sequences, _MIN_COPY_IDENTITY).all()
    )


def _mask_nucleotide_binding_chains(structure: Structure) -> BoolArray:
    """Return a mask of the chains of `structure` that touch a nucleotide."""
    model, is_bound = structure.atomic_model, np.zeros(len(structure.chain_names), bool)
    if (model.residue_type == ComponentType.NUCLEOTIDE).any():
        xyz = model.xyz[model.select_type(ComponentType.NUCLEOTIDE)]
        cells = build_cell_list(xyz, _NUCLEOTIDE_CONTACT_DISTANCE)
        atoms, _ = find_close_pairs(structure.xyz, cells, _NUCLEOTIDE_CONTACT_DISTANCE)
        is_bound[structure.chain[structure.atom_residue[atoms]]] = True
    return is_bound
