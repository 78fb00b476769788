"""Select reference chains from one model that the user supplies, such as a prediction."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from valdb.register.clustering import hash_kmers
from valdb.register.reference_chains import CoverageSelector, ReferenceChain
from valdb.register.trace import ChainTrace, build_chain_traces
from valdb.structure.alignment import is_register_reference
from valdb.structure.chain_alignment import align_sequences
from valdb.structure.confidence import detect_plddt
from valdb.structure.structure import Structure

MIN_REFERENCE_PLDDT = 80  # between 70 and 80, a prediction still gives false positives
_MIN_ALIGNED_RESIDUES = 20


class ReferenceModel:
    """The chains of an `--against` model, without their low-confidence residues."""

    def __init__(self, structure: Structure) -> None:
        self.name = structure.name
        confidence = detect_plddt(structure)
        is_low_confidence = (
            np.zeros(len(structure), bool)
            if confidence is None
            else confidence < MIN_REFERENCE_PLDDT
        )
        self.low_confidence_count = int(is_low_confidence.sum())
        resolution = structure.metadata.resolution
        chains = build_chain_traces(
            structure, np.where(is_low_confidence[:, None], np.nan, structure.ca)
        )
        self._chains = [ReferenceChain(structure.name, resolution, trace) for trace in chains]
        self._get_kmer_hashes = cache(lambda sequence: set(hash_kmers(sequence).tolist()))
        self._get_references = cache(self._select_references)

    def find_reference_chains(self, trace: ChainTrace) -> list[ReferenceChain]:
        """Return the most similar chain for each part of `trace`."""
        return self._get_references(trace.sequence)

    def _select_references(self, sequence: str) -> list[ReferenceChain]:
        selector = CoverageSelector(max_depth=1, min_new_positions=_MIN_ALIGNED_RESIDUES)
        ranked = sorted(self._iter_aligned_chains(sequence), key=lambda candidate: -candidate[0])
        return [chain for _, chain, residues in ranked if selector.try_select(chain.name, residues)]

    def _iter_aligned_chains(
        self, sequence: str
    ) -> Iterator[tuple[int, ReferenceChain, list[int]]]:
        """Yield each similar chain's identical count, the chain, and its indices in `sequence`."""
        for chain in self._chains:
            if not self._get_kmer_hashes(sequence).isdisjoint(
                self._get_kmer_hashes(chain.trace.sequence)
            ):
                pairs, is_identical = align_sequences(sequence, chain.trace.sequence)
                if is_register_reference(is_identical):
                    yield int(is_identical.sum()), chain, pairs[:, 0].tolist()
