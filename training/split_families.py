"""Assign protein families to five folds, the last of which is held out for testing.

A family is a 30% cluster of chains, merged with the other clusters of its OPM family. An entry
has the fold of its main chain. An entry with both test and training chains is excluded.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tsv_files import read_tsv

import valdb
from valdb.membrane import CORE, locate
from valdb.structure.alignment import compute_sequence_identity
from valdb.training.sequence_clusters import cluster_sequences

FOLDS = ("0", "1", "2", "3", "test")
SEED = 14
MIN_CHAIN_RESIDUES = 30
MIN_CORE_RESIDUES = 8  # residues of a chain that spans the membrane
MIN_DISTANT_IDENTITY = 0.2  # a target with no OPM family takes that of its nearest chain above this
CLASSES = ("barrel", "helical")
ENTRY_DIRECTORIES = ("xray", "membrane", "em", "register")
TARGET_DIRECTORIES = ("models", "models_soluble", "models_soluble_more")


class StructureRecord(NamedTuple):
    name: str  # DIRECTORY/ENTRY or DIRECTORY/TARGET
    sequences: list[str]  # the main chain's first
    transmembrane_sequences: list[str]
    opm_family: str


def read_structure_records(data_directory, tables_directory):
    opm_rows = {row["entry"]: row for row in read_tsv(tables_directory / "membrane.tsv")}
    paths = {
        f"{directory_name}/{file.name.split('.')[0]}": file
        for directory_name in ENTRY_DIRECTORIES
        for file in (data_directory / directory_name).iterdir()
    }
    paths |= {
        f"{directory_name}/{file.parent.name}": file
        for directory_name in TARGET_DIRECTORIES
        for file in (data_directory / directory_name).glob("*/native.pdb")
    }
    paths["dopamine_transporter/native"] = data_directory / "dopamine_transporter/native.pdb"
    for name, path in sorted(paths.items()):
        structure = valdb.read(path)
        chains = [
            chain_sequence
            for chain_sequence in structure.sequences
            if len(chain_sequence.replace("X", "")) >= MIN_CHAIN_RESIDUES
        ]
        directory, entry = name.split("/")
        spanning, family = [], ""
        if directory == "membrane":
            is_core = locate(structure, opm_rows[entry]["class"]).region == CORE
            is_spanning = np.bincount(structure.chain, is_core) >= MIN_CORE_RESIDUES
            spanning = [
                chain_sequence
                for chain_sequence in np.array(structure.sequences)[is_spanning].tolist()
                if chain_sequence in chains
            ]
            family = opm_rows[entry]["opm_family"]
        elif directory == "models" and entry[:4] in opm_rows:
            spanning, family = chains, opm_rows[entry[:4]]["opm_family"]
        chains = sorted(
            set(chains),
            key=lambda chain_sequence: (
                chain_sequence not in spanning,
                -len(chain_sequence),
                chain_sequence,
            ),
        )
        if chains:
            yield StructureRecord(name, chains, spanning, family)


def assign_families(records):
    """Return the family number of each sequence in `records`."""
    sequences = sorted(
        {chain_sequence for record in records for chain_sequence in record.sequences}
    )
    cluster_by_sequence = dict(zip(sequences, cluster_sequences(sequences).tolist(), strict=True))
    merged_clusters = DisjointSet(cluster_by_sequence.values())
    opm_family_by_sequence = {
        chain_sequence: record.opm_family
        for record in records
        if record.opm_family
        for chain_sequence in record.transmembrane_sequences
    }
    cluster_by_opm_family = {}
    for sequence, family in opm_family_by_sequence.items():
        merged_clusters.merge(
            cluster_by_sequence[sequence],
            cluster_by_opm_family.setdefault(family, cluster_by_sequence[sequence]),
        )
    opm_clusters = {merged_clusters[member] for member in cluster_by_opm_family.values()}
    targets = [record.sequences[0] for record in records if record.name.startswith("models/")]
    for target in [
        chain_sequence
        for chain_sequence in targets
        if merged_clusters[cluster_by_sequence[chain_sequence]] not in opm_clusters
    ]:
        candidates = [
            chain_sequence
            for chain_sequence in opm_family_by_sequence
            if 0.6 < len(chain_sequence) / len(target) < 1.7
        ]
        max_identity, nearest = max(
            (
                (compute_sequence_identity(target, chain_sequence), chain_sequence)
                for chain_sequence in candidates
            ),
            default=(0, target),
        )
        if max_identity >= MIN_DISTANT_IDENTITY:
            merged_clusters.merge(cluster_by_sequence[target], cluster_by_sequence[nearest])
    return {
        sequence: min(merged_clusters.subset(cluster))
        for sequence, cluster in cluster_by_sequence.items()
    }


def list_strata(records, tables_directory):
    """Return the lists of names to balance across folds, the smallest stratum first."""
    models, soluble_models = (
        read_tsv(tables_directory / f"{name}.tsv") for name in TARGET_DIRECTORIES[::2]
    )
    segments, membrane = (
        read_tsv(tables_directory / f"{table_name}.tsv")
        for table_name in ("register_stretches", "membrane")
    )
    return [
        [row["file"].split(".")[0] for row in segments],
        [f"models/{row['target']}" for row in models if row["method"] == "alphafold"],
        *(
            [f"membrane/{row['entry']}" for row in membrane if row["class"] == membrane_class]
            for membrane_class in CLASSES
        ),
        *(
            [
                f"{TARGET_DIRECTORIES[2]}/{row['target']}"
                for row in soluble_models
                if row["has_plddt"] == has_plddt
            ]
            for has_plddt in "01"
        ),
        *(
            [record.name for record in records if record.name.startswith(f"{directory_name}/")]
            for directory_name in TARGET_DIRECTORIES + ENTRY_DIRECTORIES[::-1]
        ),
    ]


def assign_folds(family_of_name, strata, fold_by_family):
    """Add each stratum's families to `fold_by_family` round-robin, the largest first."""
    rng = np.random.default_rng(SEED)
    for names in strata:
        family_sizes = Counter(family_of_name[name] for name in names if name in family_of_name)
        family_counts = Counter(
            fold_by_family[family] for family in family_sizes if family in fold_by_family
        )
        for family in sorted(
            sorted(family_sizes), key=lambda family: (-family_sizes[family], rng.random())
        ):
            if family not in fold_by_family:
                fold_by_family[family] = min(FOLDS, key=family_counts.__getitem__)
                family_counts[fold_by_family[family]] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the sets of structures and models")
    parser.add_argument("tables", type=Path, help="directory of their TSV lists")
    parser.add_argument("output_path", type=Path, help="the TSV to write")
    arguments = parser.parse_args()
    records = list(read_structure_records(arguments.data, arguments.tables))
    family_by_sequence = assign_families(records)
    main_family = {record.name: family_by_sequence[record.sequences[0]] for record in records}
    fold_by_family = defaultdict(str, {main_family["dopamine_transporter/native"]: "dopamine"})
    assign_folds(main_family, list_strata(records, arguments.tables), fold_by_family)
    with arguments.output_path.open("w") as output_file:
        print("name", "family", "fold", sep="\t", file=output_file)
        for record in records:
            fold, *other_folds = (
                fold_by_family[family_by_sequence[sequence]] for sequence in record.sequences
            )
            is_mixed = any(
                other_fold and (other_fold == "test") != (fold == "test")
                for other_fold in other_folds
            )
            print(
                record.name,
                main_family[record.name],
                "mixed" if is_mixed else fold,
                sep="\t",
                file=output_file,
            )


if __name__ == "__main__":
    main()
