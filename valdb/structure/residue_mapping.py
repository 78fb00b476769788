"""Map the residues of a model to those of a reference by sequence, chain by chain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from valdb.errors import ValdbError
from valdb.structure.alignment import count_identities, is_lddt_match
from valdb.structure.amino_acids import ONE_LETTER_CODES, C, N
from valdb.structure.arrays import IntArray
from valdb.structure.chain_alignment import align_residue_types
from valdb.structure.chain_pairing import ChainMatch, iter_chain_pairings
from valdb.structure.structure import Structure, detect_peptide_bonds

MAX_CHAIN_LENGTH = 20_000  # an alignment takes one byte for each pair of residues
_KMER_LENGTH = 8  # residues; so long a k-mer does not repeat in a protein by chance
_MIN_DISTINCT_KMER_LETTERS = 4  # so that poly-ALA, a linker or a tag does not start a new copy
_MAX_START_OFFSET_RESIDUES = 20  # residues by which one copy may start before another


class NoCommonChainError(ValdbError):
    """No chain of the model has the sequence of a chain of the reference."""


def assign_molecules(structure: Structure) -> IntArray:
    """Return each residue's molecule index, for files whose chain IDs split or merge molecules.

    A molecule continues across a peptide bond, and ends at a break where the chain ID changes or
    its sequence repeats.
    """
    single_chain = np.zeros(len(structure), int)
    is_bonded = detect_peptide_bonds(
        structure.get_coordinates(C), structure.get_coordinates(N), single_chain
    )
    sequence = "".join(np.array(list(ONE_LETTER_CODES))[structure.residue_type])
    is_first = np.zeros(len(structure), bool)
    molecule_start = 0
    for start, end in pairwise((np.flatnonzero(~is_bonded) + 1).tolist()):
        kmers = (
            sequence[index : index + _KMER_LENGTH]
            for index in range(start, min(end, start + _MAX_START_OFFSET_RESIDUES))
        )
        if structure.chain[start] != structure.chain[start - 1] or any(
            len(kmer) == _KMER_LENGTH
            and len(set(kmer)) >= _MIN_DISTINCT_KMER_LETTERS
            and sequence.find(kmer, molecule_start, start) >= 0
            for kmer in kmers
        ):
            is_first[molecule_start := start] = True
    return np.cumsum(is_first)


def list_candidate_mappings(model: Structure, reference: Structure) -> list[IntArray]:
    """Return candidate mappings, each the `model` index (or -1) of every `reference` residue.

    Chains are defined by chain ID, and also by molecule if the two definitions differ.
    """
    by_chain_id = model, reference
    by_molecule = [
        replace(structure, chain=assign_molecules(structure)) for structure in by_chain_id
    ]
    has_different_chains = any(
        not np.array_equal(_find_chain_starts(original), _find_chain_starts(regrouped))
        for original, regrouped in zip(by_chain_id, by_molecule, strict=True)
    )
    candidates = {
        partner.tobytes(): partner
        for structures in ([by_chain_id, by_molecule] if has_different_chains else [by_chain_id])
        if (matches := list(_match_chains(*structures)))
        for partner in iter_chain_pairings(matches, *structures)
    }
    if not candidates:
        raise NoCommonChainError(
            f"no chain has the sequence of a chain in {reference.name}. "
            "Give a model and a reference of the same protein."
        )
    return list(candidates.values())


def _match_chains(model: Structure, reference: Structure) -> Iterator[ChainMatch]:
    """Yield the chain matches of `model` and `reference`, aligning identical chains once.

    Chains with the same alignment share one match.
    """
    model_groups = _group_chains_by_sequence(model)
    for sequence, starts_by_bonds in _group_chains_by_sequence(reference).items():
        for model_sequence, model_starts_by_bonds in model_groups.items():
            first, second = (
                np.frombuffer(packed_types, np.uint8) for packed_types in (sequence, model_sequence)
            )
            if sequence == model_sequence:
                pairs: IntArray = np.arange(len(first)).repeat(2).reshape(-1, 2)
                yield ChainMatch(
                    pairs,
                    (
                        _merge_sorted(starts_by_bonds.values()),
                        _merge_sorted(model_starts_by_bonds.values()),
                    ),
                )
                continue
            for bonds, starts in starts_by_bonds.items():
                starts_by_alignment: defaultdict[bytes, list[list[int]]] = defaultdict(list)
                for model_bonds, model_starts in model_starts_by_bonds.items():
                    pairs = align_residue_types(
                        first,
                        np.frombuffer(bonds, bool),
                        second,
                        np.frombuffer(model_bonds, bool),
                    )
                    if is_lddt_match(count_identities(first, second, pairs)):
                        starts_by_alignment[pairs.tobytes()].append(model_starts)
                for packed_pairs, groups in starts_by_alignment.items():
                    pairs = np.frombuffer(packed_pairs, np.int64).reshape(-1, 2)
                    yield ChainMatch(pairs, (np.array(starts), _merge_sorted(groups)))


def _merge_sorted(groups: Iterable[list[int]]) -> IntArray:
    return np.sort(np.concatenate(list(groups)))


def _find_chain_starts(structure: Structure) -> IntArray:
    return np.flatnonzero(np.diff(structure.chain, prepend=-1))


def _group_chains_by_sequence(structure: Structure) -> dict[bytes, dict[bytes, list[int]]]:
    """Return the start indices of the chains of `structure`, by sequence and by bond mask."""
    groups: dict[bytes, dict[bytes, list[int]]] = {}
    for start, end in pairwise([*_find_chain_starts(structure).tolist(), len(structure)]):
        if end - start > MAX_CHAIN_LENGTH:
            raise ValdbError(
                f"{structure.name} has a chain of more than {MAX_CHAIN_LENGTH:,} residues. "
                "Give each chain its own name."
            )
        types = structure.residue_type[start:end].astype(np.uint8).tobytes()
        bonds = structure.bonded_to_next[start:end].tobytes()
        groups.setdefault(types, {}).setdefault(bonds, []).append(start)
    return groups
