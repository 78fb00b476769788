"""Compare the chains of stale sequence clusters, and update their stored findings."""

import hashlib
import json
import zlib
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sqlalchemy import Connection, text

from valdb.archive import entry_storage, lock_waits, results, tables
from valdb.archive.reference_chains import (
    ClusterMember,
    SequenceCluster,
    StoredChain,
    build_trace_key_parameters,
    load_reference_chains,
    load_sequence_clusters,
    load_stored_chains,
)
from valdb.checks.declarations import REGISTER_VERSION
from valdb.postgres.connection import load_query
from valdb.register.check import ReferenceSet, evaluate_register
from valdb.register.findings import adjust_severities, merge_register_findings
from valdb.register.reference_chains import ReferenceChain

_CLUSTER_BATCH_SIZE = 40
_CHAIN_BATCH_SIZE = 200

_CLAIM_STALE_CLUSTERS = text("""
    SELECT protein FROM stale_proteins WHERE protein <> ALL (:skipped)
    LIMIT :batch_size FOR UPDATE SKIP LOCKED
""")
_CLEAR_STALE_CLUSTERS = text("DELETE FROM stale_proteins WHERE protein = ANY (:proteins)")
_LOCK_FINDING_COUNTS = text(
    "SELECT FROM finding_counts WHERE entry_id = ANY (:ids) ORDER BY entry_id FOR UPDATE"
)


class _EntryLockedError(Exception):
    """Another transaction is modifying an entry of the sequence cluster."""


@dataclass
class _PendingUpdates:
    """The comparison results of one transaction, buffered for batched writes."""

    compared_members: list[ClusterMember] = field(default_factory=list)
    adjusted_findings: list[dict[str, Any]] = field(default_factory=list)
    entry_ids_to_recount: set[int] = field(default_factory=set)

    def compare_chain(
        self,
        connection: Connection,
        member: ClusterMember,
        chain: StoredChain,
        reference_set: ReferenceSet,
    ) -> list[int]:
        """Update the findings of `chain` that differ when evaluated against `reference_set`.

        Return the indices of the residues whose register conflicts with a reference.
        """
        stored_shifts = {
            ctid: finding
            for ctid, finding in chain.findings.items()
            if finding.check_name == "register"
        }
        shifts, conflicting_indices = evaluate_register(
            chain.trace, member.resolution, reference_set
        )
        other_findings = {
            ctid: finding for ctid, finding in chain.findings.items() if ctid not in stored_shifts
        }
        adjusted = adjust_severities(chain.trace, [*other_findings.values()], reference_set.best)
        merged = merge_register_findings(adjusted, shifts)
        shifts = merged[len(adjusted) :]
        if set(shifts) != set(stored_shifts.values()):
            results.replace_findings(connection, member.entry_id, list(stored_shifts), shifts)
            self.entry_ids_to_recount.add(member.entry_id)
        for ctid, finding in zip(other_findings, merged, strict=False):
            if finding != other_findings[ctid]:
                self.adjusted_findings.append(finding._asdict() | {"row": ctid})
            if finding.severity != other_findings[ctid].severity:
                self.entry_ids_to_recount.add(member.entry_id)
        return conflicting_indices

    def flush(self, connection: Connection) -> None:
        """Write the buffered comparisons and findings, and recount the affected entries."""
        member_rows = [
            member._asdict() | {"dissent": member.conflicting_positions}
            for member in self.compared_members
        ]
        connection.execute(load_query("record_comparisons"), {"rows": json.dumps(member_rows)})
        connection.execute(
            load_query("update_finding_severities"), {"rows": json.dumps(self.adjusted_findings)}
        )
        # Serialize the recounts: another process may be updating another chain of the same entry.
        lock_waits.wait_for_row_locks(
            connection,
            tables.finding_counts,
            self.entry_ids_to_recount,
            entry_storage.CLUSTER_LOCK_DESCRIPTION,
        )
        connection.execute(_LOCK_FINDING_COUNTS, {"ids": list(self.entry_ids_to_recount)})
        for entry_id in self.entry_ids_to_recount:
            results.recount_findings(connection, entry_id)


def refresh_cluster_batch(connection: Connection, busy_entry_ids: dict[str, set[int]]) -> bool:
    """Compare one batch of stale clusters. Return False if none was available.

    A cluster with a locked chain is added to `busy_entry_ids`, and skipped while it is there.
    """
    parameters = {"batch_size": _CLUSTER_BATCH_SIZE, "skipped": list(busy_entry_ids)}
    cluster_ids, updates = (
        set(connection.scalars(_CLAIM_STALE_CLUSTERS, parameters)),
        _PendingUpdates(),
    )
    if not cluster_ids:
        return False
    for cluster_id, cluster in load_sequence_clusters(connection, cluster_ids).items():
        try:
            _compare_cluster_members(connection, cluster, updates)
        except _EntryLockedError:
            cluster_ids.remove(cluster_id)
            busy_entry_ids[cluster_id] = {member.entry_id for member in cluster.members}
    if updates.compared_members:
        updates.flush(connection)
    connection.execute(_CLEAR_STALE_CLUSTERS, {"proteins": list(cluster_ids)})
    return True


def _compare_cluster_members(
    connection: Connection, cluster: SequenceCluster, updates: _PendingUpdates
) -> None:
    """Compare the stale members of `cluster` in order of resolution, and add them to `updates`.

    A chain is compared only with conflicting references of better resolution, so one pass suffices.
    """
    members = cluster.members
    has_multiple_entries = any(member.name != members[0].name for member in members)
    best_references = (
        _require_reference_chains(connection, cluster, cluster.best_members)
        if has_multiple_entries
        else []
    )
    reference_set = ReferenceSet(best_references, [])
    digest = _compute_digest(
        REGISTER_VERSION, members[0].protein, *map(_get_digest_fields, best_references)
    )

    def compute_expected_digest(member: ClusterMember) -> int | None:
        lacks_references = all(reference.name == member.name for reference in best_references)
        return (
            None
            if lacks_references
            else _compute_digest(digest, member.sequence, member.resolution)
        )

    loaded_chains: dict[tuple[int, int], StoredChain] = {}
    for index, member in enumerate(members):
        if member.digest != compute_expected_digest(member):
            if member.key not in loaded_chains:
                stale_members = (
                    candidate
                    for candidate in islice(members, index, None)
                    if candidate.digest != compute_expected_digest(candidate)
                )
                loaded_chains = _lock_and_load_chains(
                    connection, list(islice(stale_members, _CHAIN_BATCH_SIZE))
                )
            chain = loaded_chains[member.key]
            selected_references = reference_set.select_for_model(member.name, chain.trace)
            conflicting_indices = updates.compare_chain(
                connection, member, chain, selected_references
            )
            positions = (
                cluster.get_cluster_positions(member.sequence) if conflicting_indices else {}
            )
            conflicting_positions = [
                positions[residue] for residue in conflicting_indices if residue in positions
            ]
            member = member._replace(
                digest=compute_expected_digest(member), conflicting_positions=conflicting_positions
            )
            updates.compared_members.append(member)
        if cluster.try_add_conflicting_reference(member):
            (reference,) = _require_reference_chains(connection, cluster, [member])
            reference_set = ReferenceSet(best_references, [*reference_set.conflicting, reference])
            digest = _compute_digest(digest, _get_digest_fields(reference))


def _require_reference_chains(
    connection: Connection, cluster: SequenceCluster, members: list[ClusterMember]
) -> list[ReferenceChain]:
    """Load `members` as reference chains. Raise `_EntryLockedError` if any was removed."""
    references = load_reference_chains(connection, cluster, members)
    if len(references) < len(members):
        raise _EntryLockedError
    return references


def _lock_and_load_chains(
    connection: Connection, members: list[ClusterMember]
) -> dict[tuple[int, int], StoredChain]:
    """Lock and load the chains of `members`. Raise `_EntryLockedError` if any is locked.

    Waiting for a lock while holding others could deadlock.
    """
    if len(
        connection.execute(load_query("lock_traces"), build_trace_key_parameters(members)).all()
    ) < len(members):
        raise _EntryLockedError
    return load_stored_chains(connection, members)


def _get_digest_fields(reference: ReferenceChain) -> tuple[Any, ...]:
    """Return the values of `reference` on which a comparison depends."""
    trace = reference.trace
    coordinate_checksums = [
        zlib.crc32(chain.grid.tobytes()) for chain in (trace, *reference.entry_traces)
    ]
    return (
        reference.name,
        reference.resolution,
        trace.letters,
        coordinate_checksums,
        sorted(map(repr, reference.finding_keys)),
    )


def _compute_digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], signed=True)
