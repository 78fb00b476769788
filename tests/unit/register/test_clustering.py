"""Incremental clustering of chain sequences."""

import random
from collections import defaultdict
from importlib.resources import files

from register_shift_models import generate_random_sequence, mutate_sequence

from valdb.register.clustering import ClusterSequence, IncrementalClusterer, compute_sequence_id

SEQUENCE_A, SEQUENCE_B, SHARED_DOMAIN = (
    generate_random_sequence(300, 1),
    generate_random_sequence(280, 2),
    generate_random_sequence(120, 3),
)
_RECORDS = files("valdb.register").joinpath("partners.fasta").read_text().split(">")[1:]
PARTNERS = {name: "".join(lines) for name, *lines in map(str.splitlines, _RECORDS)}


class InMemorySequenceStore:
    """Stores only the fields that the archive persists between cluster updates."""

    def __init__(self):
        self.rows = {}

    def fetch(self, seeds, is_representative):
        stored = (ClusterSequence(*row) for row in self.rows.values())
        return [
            sequence
            for sequence in stored
            if sequence.is_representative == is_representative and set(sequence.seeds) & set(seeds)
        ]

    def update(self, added=(), removed=()):
        removed_sequences = [
            ClusterSequence(*self.rows[compute_sequence_id(sequence)]) for sequence in removed
        ]
        for sequence in IncrementalClusterer(self.fetch).update_clusters(
            list(map(ClusterSequence.from_letters, added)), removed_sequences
        ):
            self.rows.pop(sequence.id, None)
            if sequence.cluster_id:
                self.rows[sequence.id] = sequence.id, sequence.letters, sequence.cluster_id
        return self


def cluster_sequences(**sequences):
    rows, clusters = InMemorySequenceStore().update(sequences.values()).rows, defaultdict(list)
    for name, sequence in sequences.items():
        clusters[rows[compute_sequence_id(sequence)][2]].append(name)
    return sorted(map(" ".join, clusters.values()))


def test_tags_gaps_domains_and_orthologs_share_cluster():
    assert cluster_sequences(
        a=SEQUENCE_A,
        tagged="MGSSHHHHHHSSGLVPRGSH" + SEQUENCE_A[10:],
        gapped=f"{SEQUENCE_A[:100]}/{SEQUENCE_A[140:]}",
        domain=SEQUENCE_A[200:],
        ortholog=mutate_sequence(SEQUENCE_A[5:], 0.18),
        paralog=mutate_sequence(SEQUENCE_A, 0.4),
        b=SEQUENCE_B,
    ) == ["a tagged gapped domain ortholog", "b", "paralog"]


def test_known_fusion_partner_does_not_merge_clusters():
    lysozyme, mbp = PARTNERS["T4 lysozyme"], PARTNERS["maltose-binding protein"]
    assert cluster_sequences(
        a=SEQUENCE_A,
        a_inside=SEQUENCE_A[:200] + lysozyme + SEQUENCE_A[215:],
        a_bril=PARTNERS["BRIL"] + SEQUENCE_A,
        b_inside=SEQUENCE_B[:200] + lysozyme + SEQUENCE_B[215:],
        lysozyme=lysozyme,
        mbp=mbp,
        small=SHARED_DOMAIN[:60],
        small_mbp=mbp + SHARED_DOMAIN[:60],
    ) == ["a a_inside a_bril", "b_inside", "lysozyme", "mbp", "small small_mbp"]


def test_unlisted_shared_domain_does_not_merge_clusters():
    clusters = cluster_sequences(
        a=SEQUENCE_A,
        a_fused=SEQUENCE_A + SHARED_DOMAIN,
        b=SEQUENCE_B,
        b_fused=SHARED_DOMAIN + SEQUENCE_B,
        shared=SHARED_DOMAIN,
    )
    assert clusters == ["a a_fused", "b b_fused", "shared"]


def test_antibodies_with_different_variable_domains_have_separate_clusters():
    assert cluster_sequences(
        first=SEQUENCE_A[:115] + SHARED_DOMAIN,
        second=mutate_sequence(SEQUENCE_A[:115], 0.32) + SHARED_DOMAIN,
    ) == [
        "first",
        "second",
    ]


def test_unassigned_sequence_has_no_id():
    assert (
        compute_sequence_id("X" * 200)
        is compute_sequence_id("A" * 200)
        is compute_sequence_id("")
        is None
    )


def test_map_to_representative_preserves_positions_around_gap():
    positions = (
        ClusterSequence.from_letters(f"HHHHHH{SEQUENCE_A[20:100]}/{SEQUENCE_A[140:]}")
        .map_to_representative(ClusterSequence.from_letters(SEQUENCE_A))
        .to_dict()
    )
    assert [positions[index] for index in (6, 85, 86, 245)] == [21, 100, 141, 300]
    assert 0 not in positions


def test_local_sequence_joins_shorter_pdb_sequence_until_deposited():
    domain, full_length = (
        ClusterSequence.from_letters(SEQUENCE_A[:150]),
        ClusterSequence.from_letters(SEQUENCE_A, is_local=True),
    )
    clusterer = IncrementalClusterer(InMemorySequenceStore().fetch)
    clusterer.update_clusters([domain, full_length], [])
    assert domain.cluster_id == full_length.cluster_id == domain.id
    clusterer.update_clusters([ClusterSequence.from_letters(SEQUENCE_A)], [full_length])
    assert domain.cluster_id == full_length.cluster_id == full_length.id


def test_clusters_are_independent_of_update_order():
    variants = [SEQUENCE_A]
    for step in range(8):  # 10% of the residues mutate per step
        variants.append(mutate_sequence(variants[-1], 0.1, step)[step % 3 * 4 :])
    retained = [
        *variants,
        SEQUENCE_A[:120],
        SEQUENCE_A[150:],
        SEQUENCE_A[:250] + SHARED_DOMAIN,
        SEQUENCE_B + SHARED_DOMAIN,
        SHARED_DOMAIN,
        SEQUENCE_B,
    ]
    temporary = [
        SEQUENCE_A + SEQUENCE_B,
        "MHHHHHH" + variants[4] + "LEVLFQ",
        SHARED_DOMAIN + SEQUENCE_A,
    ]
    expected = InMemorySequenceStore().update(retained).rows
    assert 3 < len({cluster_id for *_, cluster_id in expected.values()}) < len(retained)
    for seed in range(5):
        store, shuffled = (
            InMemorySequenceStore(),
            random.Random(seed).sample(retained + temporary, len(retained + temporary)),
        )
        for sequence in shuffled:
            store.update([sequence])
        for sequence in (sequence for sequence in shuffled if sequence in temporary):
            store.update(removed=[sequence])
        assert store.rows == expected
