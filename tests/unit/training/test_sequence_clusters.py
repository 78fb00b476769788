"""Clustering of training sequences into families."""

import numpy as np

from valdb.structure.amino_acids import ONE_LETTER_CODES
from valdb.training.sequence_clusters import cluster_sequences


def test_cluster_sequences_groups_homologs_and_fragments_only():
    rng = np.random.default_rng(0)
    protein, unrelated, tail = (
        "".join(rng.choice(list(ONE_LETTER_CODES[:20]), length)) for length in (200, 200, 900)
    )
    homolog = "".join(
        original_letter if rng.random() < 0.4 else random_letter
        for original_letter, random_letter in zip(protein, tail[::-1], strict=False)
    )
    cluster_ids = cluster_sequences([protein, homolog, tail + protein, unrelated])
    assert cluster_ids[0] == cluster_ids[1] == cluster_ids[2] != cluster_ids[3]
