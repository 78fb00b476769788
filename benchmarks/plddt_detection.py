"""Count the files whose B-factors are taken for pLDDT when no header says what they are.

The entries and targets are split into halves by name. The thresholds were chosen on half 0.
"""

import argparse
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from held_out_data import print_table, read_tsv

import valdb
from valdb.structure.confidence import detect_plddt
from valdb.structure.structure import Metadata, select_residues

EXPERIMENTAL_DIRECTORIES = ("xray", "em", "membrane", "register")
MAX_CHAINS = 30  # per entry


def read_without_header(path):
    structure = valdb.read(path)
    model = replace(
        structure.atomic_model, cell=None, space_group=None, plddt=None, names_predictor=False
    )
    return replace(structure, metadata=Metadata(), atomic_model=model)


def iter_files(arguments):
    """Yield the group, the entry or target name, and the path of each file."""
    for directory in EXPERIMENTAL_DIRECTORIES:
        for path in sorted((arguments.data / directory).iterdir()):
            yield directory, path.name, path
    for directory in ("models", "models_soluble_more"):
        for row in read_tsv(arguments.tables / f"{directory}.tsv"):
            has_plddt = row.get("has_plddt") == "1" or row.get("method") == "alphafold"
            group = "models listed with pLDDT" if has_plddt else "other models"
            yield group, row["target"], arguments.data / directory / row["target"] / row["file"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the sets of structures and models")
    parser.add_argument("tables", type=Path, help="directory of their TSV lists")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    arguments = parser.parse_args()
    results = defaultdict(dict)
    for group, name, path in iter_files(arguments):
        if zlib.crc32(name[:4].lower().encode()) % 2 != arguments.half:
            continue
        structure, label = read_without_header(path), f"{path.parent.name}/{path.name}"
        results[group][label] = detect_plddt(structure) is not None
        if group in EXPERIMENTAL_DIRECTORIES and len(structure.chain_names) > 1:
            for chain in np.unique(structure.chain)[:MAX_CHAINS]:
                plddt = detect_plddt(select_residues(structure, structure.chain == chain))
                results["their chains, each alone"][f"{label}:{chain}"] = plddt is not None
    rows = []
    for group, is_detected in results.items():
        is_expected = group == "models listed with pLDDT"
        exceptions = [label for label, value in is_detected.items() if value != is_expected]
        rows.append([group, len(is_detected), sum(is_detected.values()), " ".join(exceptions)])
    print_table(f"Half {arguments.half}", ["", "files", "taken for pLDDT", "exceptions"], rows)


if __name__ == "__main__":
    main()
