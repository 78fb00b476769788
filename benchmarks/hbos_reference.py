"""Compare the packaged HBOS reference with the authors', and measure the effect of empty bins.

Usage: python benchmarks/hbos_reference.py STRUCTURES AUTHORS_TABLES
"""

import sys
from pathlib import Path

import numpy as np

import valdb
from valdb import hbos
from valdb.hbos.scoring import compute_outlier_terms
from valdb.ingest.reference_data import read_reference_tables


def main(structures_directory, tables_directory):
    feature_arrays = [
        vars(hbos.measure(valdb.read(path))).values() for path in structures_directory.iterdir()
    ]
    features = hbos.ResidueFeatures(*map(np.concatenate, zip(*feature_arrays, strict=True)))
    packaged_reference = hbos.shipped_reference()
    shipped_scores, published_scores = (
        hbos.score(features, reference).total
        for reference in (packaged_reference, read_reference_tables(tables_directory, "published"))
    )
    is_anomaly, is_published_anomaly = (
        shipped_scores > hbos.ANOMALY_CUTOFF,
        published_scores > hbos.ANOMALY_CUTOFF,
    )
    print(
        f"{len(shipped_scores):,} residues, "
        f"r = {np.corrcoef(shipped_scores, published_scores)[0, 1]:.3f}"
    )
    print(f"over 10: {is_anomaly.mean():.3%} shipped, {is_published_anomaly.mean():.3%} published")
    print(
        f"{is_anomaly.sum():,} anomalies; "
        f"{is_published_anomaly[is_anomaly].mean():.1%} also with the published"
    )

    density = packaged_reference.lookup_density(features)
    single_count_density = np.where(
        packaged_reference.density > 0, packaged_reference.density, np.inf
    ).min(axis=2)
    imputed_density = np.where(density > 0, density, single_count_density[features.residue_type])
    is_below_cutoff = compute_outlier_terms(imputed_density).sum(axis=1) <= hbos.ANOMALY_CUTOFF
    print(f"with a value in an empty bin: {(density[is_anomaly] == 0).any(axis=1).mean():.1%}")
    print(
        f"not anomalous with a pseudocount of 1 in each empty bin: "
        f"{is_below_cutoff[is_anomaly].mean():.1%}"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
