"""Cluster chain sequences by protein, incrementally.

In order of decreasing length, a sequence joins a cluster's representative or becomes one, as in
CD-HIT (Li & Godzik 2006). Members are never compared with each other, so a series of members cannot
link unrelated proteins. The clusters depend only on the set of sequences, not on their insertion
order.

Sequences of PDB entries precede those of local models, and never join a local representative.
Fusion partners, which are added to many unrelated proteins for expression or crystallization, are
masked first.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from valdb.runtime.jit import njit
from valdb.structure.alignment import (
    CHAIN_BREAK,
    MIN_CLUSTERED_RESIDUES,
    UNKNOWN_LETTER,
    is_sequence_assigned,
    score_cluster_alignment,
)
from valdb.structure.arrays import IntArray
from valdb.structure.chain_alignment import (
    IndexedSequence,
    align_indexed,
    align_sequences,
    compute_max_identical_count,
    extract_known_residues,
    index_sequence,
)

_FUSION_KMER_LENGTH, _MIN_FUSION_KMERS = 7, 10
_MIN_FUSION_IDENTITY = 0.3  # of the partner, which may be trimmed, permuted or partly modelled
_MIN_UNMASKED_RESIDUES = 40  # with fewer, the chain is the partner itself, with a tag

# Only sequences that share seeds are aligned. The seeds are the k-mers with the lowest hashes.
_SEED_KMER_LENGTH = 7
_KMERS_PER_SEED, _MIN_SEEDS = 8, 24
_SEEDS_PER_HIT = 25
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_score_alignment = njit(cache=True)(score_cluster_alignment)


def mask_fusion_partners(sequence: str) -> str:
    """Return `sequence` with UNKNOWN_LETTER in place of each fusion partner's residues."""
    kmers = set(extract_known_residues(sequence).encode_kmers(_FUSION_KMER_LENGTH).tolist())
    masked = sequence
    for partner, partner_kmers in _load_fusion_partners().items():
        while len(kmers & partner_kmers) >= _MIN_FUSION_KMERS:
            pairs, is_identical = align_sequences(masked, partner)
            if is_identical.sum() < _MIN_FUSION_IDENTITY * len(partner):
                break
            letters = np.array(list(masked))
            letters[
                np.flatnonzero(letters != CHAIN_BREAK)[
                    extract_known_residues(masked).residue_index[pairs[:, 0]]
                ]
            ] = UNKNOWN_LETTER
            masked = "".join(letters)
    return (
        masked if len(extract_known_residues(masked).types) >= _MIN_UNMASKED_RESIDUES else sequence
    )


@cache
def _load_fusion_partners() -> dict[str, set[int]]:
    """Return the k-mer codes of each sequence in partners.fasta."""
    records = files("valdb.register").joinpath("partners.fasta").read_text().split(">")[1:]
    sequences = ("".join(record.splitlines()[1:]) for record in records)
    return {
        sequence: set(extract_known_residues(sequence).encode_kmers(_FUSION_KMER_LENGTH).tolist())
        for sequence in sequences
    }


def compute_sequence_id(sequence: str) -> str | None:
    """Return a digest of `sequence`, or None if the chain's sequence is unassigned."""
    letters = sequence.replace(CHAIN_BREAK, "")
    if not (
        is_sequence_assigned(letters)
        or (0 < len(letters) < MIN_CLUSTERED_RESIDUES and letters.strip("AGX"))
    ):
        return None
    return hashlib.sha256(sequence.encode()).hexdigest()[:15]


def hash_kmers(letters: str) -> IntArray:
    """Return the distinct hashes of the seed-length k-mers of `letters`, in ascending order."""
    return np.unique(
        extract_known_residues(letters).encode_kmers(_SEED_KMER_LENGTH).astype(np.uint64)
        * _HASH_MULTIPLIER
        >> np.uint64(33)
    )


class PositionMap(NamedTuple):
    """From each of `starts` on, a residue's index plus the offset is its cluster position."""

    starts: list[int]
    offsets: list[int | None]
    """None for unaligned residues, and after the last residue."""

    def to_dict(self) -> dict[int, int]:
        """Return the cluster position of each residue that has one, by index in the chain."""
        return {
            index: index + offset
            for (start, end), offset in zip(pairwise(self.starts), self.offsets, strict=False)
            if offset is not None
            for index in range(start, end)
        }


@dataclass(eq=False)
class ClusterSequence:
    id: str
    letters: str
    """The sequence with chain breaks, and with fusion partners masked."""
    cluster_id: str | None = None
    """The `id` of the cluster's representative."""
    is_local: bool = False
    """Whether no current PDB entry has this sequence."""

    @classmethod
    def from_letters(cls, sequence: str, *, is_local: bool = False) -> Self:
        return cls(
            compute_sequence_id(sequence) or "", mask_fusion_partners(sequence), is_local=is_local
        )

    @cached_property
    def indexed(self) -> IndexedSequence:
        return index_sequence(self.letters)

    @cached_property
    def length(self) -> int:
        return len(extract_known_residues(self.letters).types)

    @cached_property
    def seeds(self) -> list[int]:
        count = max(_MIN_SEEDS, self.length // _KMERS_PER_SEED) * (
            self.length >= MIN_CLUSTERED_RESIDUES
        )
        return list(hash_kmers(self.letters)[:count].tolist())

    @property
    def sort_key(self) -> tuple[bool, int, str]:
        return self.is_local, -self.length, self.id

    @property
    def is_representative(self) -> bool:
        return self.cluster_id == self.id

    def map_to_representative(self, representative: "ClusterSequence") -> PositionMap:
        """Return the positions of this sequence's residues in `representative`."""
        pairs = align_sequences(self.letters, representative.letters).pairs
        index = extract_known_residues(self.letters).residue_index[pairs[:, 0]]
        offsets = np.full(len(self.letters) + 1, np.inf)
        offsets[index] = pairs[:, 1] + 1 - index
        starts = np.flatnonzero(offsets != np.append(np.inf, offsets[:-1]))
        return PositionMap(
            starts.tolist(),
            [int(offset) if offset < np.inf else None for offset in offsets[starts]],
        )


class ClusterMatch(NamedTuple):
    score: int
    """Identical minus mismatched pairs."""
    is_full_length: bool
    """Whether the match covers most of the representative, rather than one domain."""
    representative: ClusterSequence


def match_to_representative(
    sequence: ClusterSequence, representative: ClusterSequence
) -> ClusterMatch | None:
    """Return the match if nearly all of `sequence` aligns with `representative`, or else None."""
    if sequence.letters == representative.letters:
        pairs, is_identical = align_sequences(sequence.letters, representative.letters)
    else:  # the same alignment, without the caches which thousands of candidates would overflow
        pairs, is_identical = align_indexed(*sequence.indexed, *representative.indexed)
    score = _score_alignment(pairs, is_identical, sequence.length, representative.length)
    return (
        ClusterMatch(score, 2 * len(pairs) > representative.length, representative)
        if score
        else None
    )


def find_matching_representatives(
    sequence: ClusterSequence, representatives: Iterable[ClusterSequence]
) -> list[ClusterSequence]:
    """Return the `representatives` that contain `sequence` or are contained in it, best first."""
    ranked = [
        (representative.is_local, -match.score, representative.sort_key, representative)
        for representative in representatives
        if (
            match := match_to_representative(sequence, representative)
            or match_to_representative(representative, sequence)
        )
    ]
    return [representative for *_, representative in sorted(ranked)]


SequenceFetcher = Callable[[Collection[int], bool], Iterable[ClusterSequence]]
"""Loads stored sequences with any of the seeds: representatives if True, other members if False."""


_SeedIndex = defaultdict[int, set[ClusterSequence]]


class IncrementalClusterer:
    """Adds and removes sequences, and loads only those whose cluster can change as a result."""

    def __init__(self, fetch: SequenceFetcher) -> None:
        self._fetch = fetch
        self._by_seed: _SeedIndex = defaultdict(set)
        self._representatives_by_seed: _SeedIndex = defaultdict(set)
        self._match_cache: defaultdict[
            ClusterSequence, dict[ClusterSequence, ClusterMatch | None]
        ] = defaultdict(dict)
        self.sequences: dict[str, ClusterSequence] = {}
        self.previous_cluster_ids: dict[str, str | None] = {}
        """The cluster of each sequence before the update."""

    def update_clusters(
        self, added: Collection[ClusterSequence], removed: Collection[ClusterSequence]
    ) -> list[ClusterSequence]:
        """Return the sequences that were added or changed cluster. A removed one has no cluster.

        To change `is_local` of a sequence, remove the sequence and add it with the new value.
        """
        self._index_sequences(removed)
        toggled = [sequence for sequence in removed if sequence.is_representative]
        for sequence in removed:
            self._set_cluster(sequence, None)
        pending = self._find_affected_sequences(toggled, set())
        self._index_sequences(added)
        for sequence in added:
            self.sequences[sequence.id].is_local = sequence.is_local
            pending.add(self.sequences[sequence.id])
        added_ids = {sequence.id for sequence in added}
        # `is_representative` depends only on longer sequences, so the loop has one fixed point.
        while pending:
            self._index_sequences(
                self._fetch({seed for sequence in pending for seed in sequence.seeds}, True)
            )
            ordered = sorted(pending, key=lambda sequence: sequence.sort_key)
            pending = self._find_affected_sequences(
                [sequence for sequence in ordered if self._assign_cluster(sequence)], pending
            )
        return [
            sequence
            for sequence in self.sequences.values()
            if sequence.cluster_id != self.previous_cluster_ids[sequence.id]
            or sequence.id in added_ids
        ]

    def _assign_cluster(self, sequence: ClusterSequence) -> bool:
        """Set the cluster of `sequence`, and return whether `is_representative` changed."""
        seed_counts = _count_shared_seeds(sequence, self._representatives_by_seed)
        sort_key, was_representative = sequence.sort_key, sequence.is_representative

        def find_matches(
            representatives: Iterable[ClusterSequence], best: ClusterMatch | None = None
        ) -> list[ClusterMatch]:
            """Return the matches, omitting some that rank below a full-length match."""
            matches = []
            bounds = {other: _compute_max_score(sequence, other) for other in representatives}
            for other in sorted(bounds, key=bounds.__getitem__, reverse=True):
                if not _is_outranked(other, bounds[other], best) and (
                    match := self._match_if_eligible(sequence, other, seed_counts[other])
                ):
                    matches.append(match)
                    best = min(best or match, match, key=_rank_match)
            return matches

        longer = find_matches(other for other in seed_counts if other.sort_key < sort_key)
        # A domain that two proteins share belongs to neither.
        if len(longer) == 1 or any(match.is_full_length for match in longer):
            best = min(longer, key=_rank_match)
            shorter = find_matches(
                (other for other in seed_counts if other.sort_key > sort_key), best
            )
            self._set_cluster(sequence, min([best, *shorter], key=_rank_match).representative.id)
        else:
            self._set_cluster(sequence, sequence.id)
        return sequence.is_representative != was_representative

    def _find_affected_sequences(
        self, toggled: list[ClusterSequence], just_assigned: set[ClusterSequence]
    ) -> set[ClusterSequence]:
        """Return the sequences to reassign because `is_representative` changed for `toggled`."""
        seeds = {seed for sequence in toggled for seed in sequence.seeds}
        if seeds:
            self._index_sequences([*self._fetch(seeds, True), *self._fetch(seeds, False)])
        return {
            other
            for sequence in toggled
            for other, seed_count in _count_shared_seeds(sequence, self._by_seed).items()
            if other.cluster_id
            # Only longer sequences determine whether a sequence is a representative.
            and not (
                other in just_assigned
                if other.sort_key > sequence.sort_key
                else other.is_representative or self._has_better_match(other, sequence)
            )
            and self._match_if_eligible(other, sequence, seed_count)
        }

    def _has_better_match(self, member: ClusterSequence, candidate: ClusterSequence) -> bool:
        """Return whether the current match of `member` is known to outrank one with `candidate`."""
        representative = self.sequences.get(member.cluster_id or "")
        match = self._match_cache[member].get(representative) if representative else None
        return _is_outranked(candidate, _compute_max_score(member, candidate), match)

    def _match_if_eligible(
        self, sequence: ClusterSequence, representative: ClusterSequence, shared_seed_count: int
    ) -> ClusterMatch | None:
        """Return the match of `sequence` if it may join `representative`, or else None."""
        if representative.is_local and not sequence.is_local:
            return None
        forward = self._get_cached_match(sequence, representative, shared_seed_count)
        if forward or not sequence.is_local or representative.is_local:
            return forward
        # A full-length local model joins the PDB's cluster of one of its domains.
        reverse = self._get_cached_match(representative, sequence, shared_seed_count)
        return reverse and ClusterMatch(reverse.score, True, representative)

    def _get_cached_match(
        self, sequence: ClusterSequence, representative: ClusterSequence, shared_seed_count: int
    ) -> ClusterMatch | None:
        if shared_seed_count < len(sequence.seeds) // _SEEDS_PER_HIT:
            return None
        matches = self._match_cache[sequence]
        if representative not in matches:
            matches[representative] = match_to_representative(sequence, representative)
        return matches[representative]

    def _index_sequences(self, sequences: Iterable[ClusterSequence]) -> None:
        for sequence in sequences:
            if sequence.id not in self.sequences:
                self.sequences[sequence.id], self.previous_cluster_ids[sequence.id] = (
                    sequence,
                    sequence.cluster_id,
                )
                self._set_cluster(sequence, sequence.cluster_id)
                for seed in sequence.seeds:
                    self._by_seed[seed].add(sequence)

    def _set_cluster(self, sequence: ClusterSequence, cluster_id: str | None) -> None:
        if sequence.id in (sequence.cluster_id, cluster_id):
            update_index = set.add if cluster_id == sequence.id else set.discard
            for seed in sequence.seeds:
                update_index(self._representatives_by_seed[seed], sequence)
        sequence.cluster_id = cluster_id


def _count_shared_seeds(sequence: ClusterSequence, index: _SeedIndex) -> Counter[ClusterSequence]:
    """Return the number of seeds that `sequence` shares with each other sequence in `index`."""
    seed_counts = Counter(chain.from_iterable(index.get(seed, ()) for seed in sequence.seeds))
    del seed_counts[sequence]
    return seed_counts


def _compute_max_score(first: ClusterSequence, second: ClusterSequence) -> int:
    """Return an upper bound on the score of a match between `first` and `second`."""
    return compute_max_identical_count(first.indexed.types, second.indexed.types)


def _is_outranked(candidate: ClusterSequence, max_score: int, best: ClusterMatch | None) -> bool:
    """Return whether `best` is full-length and outranks any match with `candidate`."""
    return (
        best is not None
        and best.is_full_length
        and best.representative.is_local <= candidate.is_local
        and max_score < best.score
    )


def _rank_match(candidate: ClusterMatch) -> tuple[bool, bool, int, tuple[bool, int, str]]:
    """Return the sort key of `candidate`: the best match has the lowest."""
    representative = candidate.representative
    return (
        representative.is_local,
        not candidate.is_full_length,
        -candidate.score,
        representative.sort_key,
    )
