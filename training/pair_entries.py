"""Pair low-resolution entries, as models, with higher-resolution entries of the same protein."""

import argparse
from pathlib import Path

import gemmi
import numpy as np
from split_families import ENTRY_DIRECTORIES, read_tsv

import valdb
from valdb.membrane import locate
from valdb.training.dataset import compute_shared_atom_lddt

MIN_MODEL_RESOLUTION, MAX_REFERENCE_RESOLUTION, MIN_RESOLUTION_DIFFERENCE = 2.6, 3.0, 0.5  # Å
MIN_CHAIN_RESIDUES = 60
MIN_SHARED_KMER_FRACTION = 0.6  # of the 5-mers of the longer chain: about 90% identity
MIN_LDDT = 0.6  # a lower lDDT more likely means different states than a modelling error
MAX_MODELS_PER_REFERENCE = 3


def read_chains(data_directory, tables_directory, folds):
    """Yield (resolution, path, row of `folds`, chain name, 5-mers) for each distinct chain."""
    for directory in ENTRY_DIRECTORIES:
        resolution = {
            row["entry"]: row["resolution"]
            for row in read_tsv(tables_directory / f"{directory}.tsv")
        }
        for path in sorted((data_directory / directory).iterdir()):
            entry = path.name.split(".")[0]
            if resolution.get(entry) and (fold_row := folds.get(f"{directory}/{entry}")):
                structure = valdb.read(path)
                chain_by_sequence = dict(
                    zip(structure.sequences[::-1], structure.chain_names[::-1], strict=True)
                )
                for sequence, name in chain_by_sequence.items():
                    if len(sequence) >= MIN_CHAIN_RESIDUES:
                        kmers = {sequence[i : i + 5] for i in range(len(sequence) - 4)}
                        yield float(resolution[entry]), path, fold_row, name, kmers


def write_chain(path, name, output_path):
    structure = gemmi.read_structure(str(path))
    gemmi.Selection(f"/1/{name}").copy_structure_selection(structure).write_minimal_pdb(
        str(output_path)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the sets of structures")
    parser.add_argument("tables", type=Path, help="directory of their TSV lists")
    parser.add_argument("folds", type=Path, help="output of split_families.py")
    parser.add_argument(
        "output_directory", type=Path, help="directory for the pairs and models.tsv"
    )
    arguments = parser.parse_args()
    folds = {row["name"]: row for row in read_tsv(arguments.folds)}
    chains = sorted(
        read_chains(arguments.data, arguments.tables, folds), key=lambda chain: chain[:2]
    )
    rows, used_references, paired_chains = ["target\tclass\tfile\tmethod\tfamily"], [], set()
    for resolution, path, fold_row, name, kmers in chains:
        if (
            resolution < MIN_MODEL_RESOLUTION
            or fold_row["fold"] in ("mixed", "dopamine")
            or len(name) > 1
        ):
            continue
        for (
            reference_resolution,
            reference,
            reference_row,
            reference_chain,
            reference_kmers,
        ) in chains:
            if (
                reference_resolution
                > min(MAX_REFERENCE_RESOLUTION, resolution - MIN_RESOLUTION_DIFFERENCE)
                or (path.name, name) in paired_chains
            ):
                break
            is_similar = len(kmers & reference_kmers) >= MIN_SHARED_KMER_FRACTION * max(
                len(kmers), len(reference_kmers)
            )
            is_same_split = (fold_row["fold"] == "test") == (reference_row["fold"] == "test")
            if (
                not is_similar
                or not is_same_split
                or reference_row["fold"] == "mixed"
                or len(reference_chain) > 1
            ):
                continue
            paired_chains.add((path.name, name))
            if used_references.count((reference, reference_chain)) >= MAX_MODELS_PER_REFERENCE:
                break
            directory = arguments.output_directory / f"{path.name.split('.')[0]}_{name}"
            directory.mkdir(parents=True, exist_ok=True)
            write_chain(reference, reference_chain, directory / "native.pdb")
            model, native = valdb.read(path), valdb.read(directory / "native.pdb")
            membrane_class = locate(model).membrane_class
            if membrane_class and np.nanmean(compute_shared_atom_lddt(model, native)) >= MIN_LDDT:
                used_references.append((reference, reference_chain))
                (directory / path.name).symlink_to(path.resolve())
                rows.append(
                    f"{directory.name}\t{membrane_class}\t{path.name}\texperiment\t{fold_row['family']}"
                )
            else:
                (directory / "native.pdb").unlink()
                directory.rmdir()
    (arguments.output_directory / "models.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
