"""The stored chains of a sequence cluster, and the selection of reference chains among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from valdb.archive import sequence_clusters
from valdb.checks.records import Finding
from valdb.postgres.queries import AnyConnection, fetch_rows, read_query
from valdb.register.check import ReferenceSet
from valdb.register.clustering import ClusterSequence, PositionMap
from valdb.register.findings import build_finding_keys
from valdb.register.reference_chains import (
    MEDIUM_RESOLUTION_LIMIT,
    CoverageSelector,
    ReferenceChain,
)
from valdb.register.trace import ChainTrace

MAX_REFERENCE_ENTRIES = 8  # per position of a cluster
_MIN_ADDED_RESIDUES = 10  # new positions that a chain must cover to become a reference
# The same two limits, for references that have a segment in another register.
_MAX_CONFLICTING_REFERENCES, _MIN_CONFLICTING_RESIDUES = 2, 4


class ClusterMember(NamedTuple):
    protein: str
    entry_id: int
    position: int
    name: str
    resolution: float | None
    obsolete: bool
    is_deposited: bool
    sequence: str
    digest: int | None
    conflicting_positions: list[int] | None
    """The column `comparisons.dissent`: cluster positions at which its register conflicts."""

    @property
    def key(self) -> tuple[int, int]:
        return self.entry_id, self.position

    @property
    def is_usable_reference(self) -> bool:
        """A local model is never a reference: its name and coordinates may be unpublished."""
        return self.is_deposited and bool(self.resolution) and not self.obsolete


class StoredChain(NamedTuple):
    trace: ChainTrace
    findings: dict[str, Finding]
    """By the ctid of each finding's row."""

    def to_reference_chain(self, member: ClusterMember) -> ReferenceChain:
        finding_keys = build_finding_keys(self.trace, self.findings.values())
        return ReferenceChain(member.name, member.resolution, self.trace, finding_keys)


class SequenceCluster:
    def __init__(self, members: list[ClusterMember], segments: dict[str, PositionMap]) -> None:
        self.members = members
        self.get_cluster_positions = cache(lambda sequence: segments[sequence].to_dict())
        self._conflict_selectors = CoverageSelector(
            _MAX_CONFLICTING_REFERENCES, _MIN_CONFLICTING_RESIDUES
        )

    @cached_property
    def best_members(self) -> list[ClusterMember]:
        selector = CoverageSelector(MAX_REFERENCE_ENTRIES, _MIN_ADDED_RESIDUES)
        best, redundant_sequences = list[ClusterMember](), set()
        for member in self.members:
            if member.is_usable_reference and member.sequence not in redundant_sequences:
                if selector.try_select(
                    member.name, self.get_cluster_positions(member.sequence).values()
                ):
                    best.append(member)
                elif not best or best[-1].name != member.name:
                    redundant_sequences.add(member.sequence)
        return best

    @cached_property
    def members_by_entry(self) -> dict[int, list[ClusterMember]]:
        groups = defaultdict(list)
        for member in self.members:
            groups[member.entry_id].append(member)
        return groups

    def try_add_conflicting_reference(self, member: ClusterMember) -> bool:
        """Return whether `member` is added as a conflicting reference. Call once each, in order."""
        if not (
            member.conflicting_positions
            and member.is_usable_reference
            and (member.resolution or 0) <= MEDIUM_RESOLUTION_LIMIT
        ):
            return False
        is_best = any(best.key == member.key for best in self.best_members)
        return not is_best and self._conflict_selectors.try_select(
            member.name, member.conflicting_positions
        )


def load_sequence_clusters(
    connection: AnyConnection, ids: Collection[str]
) -> dict[str, SequenceCluster]:
    rows = fetch_rows(connection, read_query("protein_members"), {"proteins": list(ids)})
    members = list(map(ClusterMember._make, rows))
    segments = sequence_clusters.load_aligned_segments(
        connection, {member.sequence for member in members}
    )
    return {
        name: SequenceCluster(list(cluster_members), segments)
        for name, cluster_members in groupby(members, attrgetter("protein"))
    }


def build_trace_key_parameters(members: Iterable[ClusterMember]) -> dict[str, list[int]]:
    """Return the keys of `members` as the parameters of the queries on `traces`."""
    pairs = [member.key for member in members]
    return {"entries": [pair[0] for pair in pairs], "positions": [pair[1] for pair in pairs]}


def load_stored_chains(
    connection: AnyConnection, members: Iterable[ClusterMember]
) -> dict[tuple[int, int], StoredChain]:
    """Return the chains of `members` by key. Omit any that was removed concurrently."""
    return {
        (row.entry_id, row.position): StoredChain(
            ChainTrace.from_bytes(row.letters, row.packed, row.start),
            {record["ctid"]: Finding.from_row(record) for record in row.findings or ()},
        )
        for row in fetch_rows(
            connection, read_query("traces_with_findings"), build_trace_key_parameters(members)
        )
    }


def load_reference_chains(
    connection: AnyConnection, cluster: SequenceCluster, members: list[ClusterMember]
) -> list[ReferenceChain]:
    """Load `members` of `cluster` as reference chains. Omit any that was removed concurrently."""
    chains = load_stored_chains(connection, members)
    entry_ids = {member.entry_id for member in members}
    siblings = (member for entry_id in entry_ids for member in cluster.members_by_entry[entry_id])
    entry_traces = defaultdict[int, list[ChainTrace]](list)
    for row in fetch_rows(
        connection, read_query("entry_traces"), build_trace_key_parameters(siblings)
    ):
        entry_traces[row.entry_id].append(ChainTrace.from_bytes(row.letters, row.packed, row.start))
    return [
        chain.to_reference_chain(member)._replace(entry_traces=tuple(entry_traces[member.entry_id]))
        for member in members
        if (chain := chains.get(member.key))
    ]


def create_reference_set_loader(connection: AnyConnection) -> Callable[[str], ReferenceSet]:
    """Return a cached function from a sequence of an unstored model to its reference chains."""
    return cache(partial(_load_reference_set, connection))


def _load_reference_set(connection: AnyConnection, letters: str) -> ReferenceSet:
    """Return the reference chains for the sequence `letters`, which may span several clusters."""
    sequence = ClusterSequence.from_letters(letters)
    selector = CoverageSelector(1, 2 * _MIN_ADDED_RESIDUES)
    if not sequence.id:
        return ReferenceSet()
    with sequence_clusters.disable_sequential_scans(connection):
        ids = [
            representative.id
            for representative in sequence_clusters.find_cluster_representatives(
                connection, sequence
            )
            if not representative.is_local
            and selector.try_select("", sequence.map_to_representative(representative).to_dict())
        ]
        clusters = load_sequence_clusters(connection, ids).values()
    best, conflicting_references = list[ReferenceChain](), list[ReferenceChain]()
    for cluster in clusters:
        best += load_reference_chains(connection, cluster, cluster.best_members)
        if conflicting := list(filter(cluster.try_add_conflicting_reference, cluster.members)):
            conflicting_references += load_reference_chains(connection, cluster, conflicting)
    return ReferenceSet(best, conflicting_references)
