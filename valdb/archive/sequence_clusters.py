"""Incremental clustering of the archive's sequences, and cluster lookup by sequence."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from valdb.postgres.queries import (
    AnyConnection,
    driver,
    execute_statement,
    fetch_rows,
    read_query,
)
from valdb.register.clustering import (
    ClusterSequence,
    IncrementalClusterer,
    PositionMap,
    find_matching_representatives,
    hash_kmers,
)
from valdb.register.trace import ChainTrace

_CHANGE_BATCH_SIZE = 5000

_DELETE_SEQUENCES = "DELETE FROM sequences WHERE id = ANY (:ids)"
_COPY_SEQUENCES = """
    COPY sequences (id, protein, letters, is_local, seeds, starts, offsets)
    FROM STDIN (FORMAT binary)
"""
_MARK_CLUSTERS_STALE = (
    "INSERT INTO stale_proteins SELECT unnest(CAST(:proteins AS text[])) ON CONFLICT DO NOTHING"
)
_SELECT_SEQUENCES_BY_ID = (
    "SELECT id, letters, protein, is_local FROM sequences WHERE id = ANY (:ids)"
)
_SELECT_SEGMENTS = "SELECT id, starts, offsets FROM sequences WHERE id = ANY (:ids)"


def find_cluster_ids(connection: AnyConnection, letters: str) -> list[str]:
    """Return the IDs of the clusters that contain or are contained in `letters`, closest first.

    `letters` is in upper-case one-letter code, with X for an unknown residue.
    """
    with disable_sequential_scans(connection):
        return [
            representative.id
            for representative in find_cluster_representatives(
                connection, ClusterSequence.from_letters(letters)
            )
        ]


def find_cluster_representatives(
    connection: AnyConnection, sequence: ClusterSequence
) -> list[ClusterSequence]:
    """Return the representatives that match `sequence`, that of its own cluster first."""
    kmer_hashes = hash_kmers(sequence.letters).tolist()
    matching_ids = [
        match.id
        for match in find_matching_representatives(
            sequence, _find_sequences_with_seeds(connection, kmer_hashes, True)
        )
    ]
    stored_cluster_ids = [
        match.cluster_id or "" for match in _load_sequences(connection, [sequence.id])
    ]
    ids = list(dict.fromkeys([*stored_cluster_ids, *matching_ids]))
    return sorted(_load_sequences(connection, ids), key=lambda match: ids.index(match.id))


def update_sequence_clusters(connection: AnyConnection) -> bool:
    """Process one batch of `changed_sequences`, and return whether more may remain.

    The caller must hold the cluster lock exclusively.
    """
    changed_rows = fetch_rows(
        connection, read_query("dequeue_changed_sequences"), {"batch_size": _CHANGE_BATCH_SIZE}
    )
    added = [
        ClusterSequence.from_letters(
            ChainTrace.from_bytes(row.chain_letters, row.packed, 0).sequence, is_local=row.is_local
        )
        for row in changed_rows
        if row.packed
    ]
    removed = []
    for row in changed_rows:
        is_present = row.chain_letters is not None
        if row.protein and not (is_present and row.is_local == row.was_local):
            removed.append(ClusterSequence(row.id, row.letters, row.protein, row.was_local))
            if is_present:
                added.append(ClusterSequence(row.id, row.letters, is_local=row.is_local))
    clusterer = IncrementalClusterer(partial(_find_sequences_with_seeds, connection))
    reassigned = clusterer.update_clusters(added, removed)
    execute_statement(
        connection, _DELETE_SEQUENCES, {"ids": [sequence.id for sequence in reassigned]}
    )
    with driver(connection).cursor() as cursor, cursor.copy(_COPY_SEQUENCES) as copy:
        copy.set_types(["text"] * 3 + ["boolean"] + ["integer[]"] * 3)
        for sequence in reassigned:
            if sequence.cluster_id:
                segments = sequence.map_to_representative(clusterer.sequences[sequence.cluster_id])
                copy.write_row(
                    [
                        sequence.id,
                        sequence.cluster_id,
                        sequence.letters,
                        sequence.is_local,
                        sequence.seeds,
                        *segments,
                    ]
                )
    stale_cluster_ids = {row.protein for row in changed_rows}
    stale_cluster_ids.update(
        cluster_id
        for sequence in reassigned
        for cluster_id in (sequence.cluster_id, clusterer.previous_cluster_ids[sequence.id])
    )
    execute_statement(
        connection, _MARK_CLUSTERS_STALE, {"proteins": list(stale_cluster_ids - {None})}
    )
    return any(row.dequeued_count == _CHANGE_BATCH_SIZE for row in changed_rows)


def load_aligned_segments(
    connection: AnyConnection, sequence_ids: Collection[str]
) -> dict[str, PositionMap]:
    rows = fetch_rows(connection, _SELECT_SEGMENTS, {"ids": list(sequence_ids)})
    return {name: PositionMap(starts, offsets) for name, starts, offsets in rows}


@contextmanager
def disable_sequential_scans(connection: AnyConnection) -> Iterator[None]:
    """Force index scans and nested loops inside the block.

    The cluster tables can grow 1,000-fold within a command, so planner statistics are outdated.
    """
    settings = "; ".join(
        f"SET LOCAL enable_{plan_type} TO {{0}}"
        for plan_type in ("seqscan", "hashjoin", "mergejoin")
    )
    execute_statement(connection, f"SET LOCAL jit = off; {settings.format('off')}")
    yield
    execute_statement(connection, settings.format("DEFAULT"))


def _find_sequences_with_seeds(
    connection: AnyConnection, seeds: Collection[int], is_representative: bool
) -> list[ClusterSequence]:
    """Return the representatives, or else the other sequences, that contain any of `seeds`."""
    parameters = {
        "seeds": f"{{{','.join(map(str, seeds))}}}",
        "is_representative": is_representative,
    }
    return [
        ClusterSequence(*row)
        for row in fetch_rows(connection, read_query("sequences_with_seeds"), parameters)
    ]


def _load_sequences(connection: AnyConnection, ids: list[str]) -> list[ClusterSequence]:
    return [
        ClusterSequence(*row)
        for row in fetch_rows(connection, _SELECT_SEQUENCES_BY_ID, {"ids": ids})
    ]
