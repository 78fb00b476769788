"""Load the entries and models of one fold, for the benchmarks of the quality score."""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.stats import rankdata

import valdb
from valdb.membrane import Membrane, locate
from valdb.qmeanbrane import load_model, score
from valdb.qmeanbrane.plddt import combine_with_plddt
from valdb.structure.amino_acids import CA
from valdb.structure.lddt import lddt

sys.path.append(str(Path(__file__).parent.parent / "training"))
from tsv_files import read_tsv

# The lDDT at which Studer et al. (2014) separate correct from incorrect residues.
LOW_LDDT_THRESHOLD = 0.6


class LabeledModel(NamedTuple):
    path: Path
    group: str
    row: dict  # the model's row in the TSV table of its data set
    structure: object
    membrane: Membrane
    lddt: np.ndarray


def build_argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="directory of the sets of structures and models")
    parser.add_argument("tables", type=Path, help="directory of their TSV lists")
    parser.add_argument("work", type=Path, help="directory of folds.tsv and the built models")
    parser.add_argument("--fold", default="test", help="a fold excluded from training")
    parser.add_argument("--model", default="default")
    return parser


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")


def load_fold_families(arguments):
    """Return the family of each DIRECTORY/ENTRY or DIRECTORY/TARGET in `arguments.fold`."""
    rows = read_tsv(arguments.work / "folds.tsv")
    return {row["name"]: row["family"] for row in rows if row["fold"] == arguments.fold}


def list_fold_entries(arguments, directory):
    names = load_fold_families(arguments)
    paths = sorted((arguments.data / directory).iterdir())
    return [path for path in paths if f"{directory}/{path.name.split('.')[0]}" in names]


def iter_labeled_models(arguments):
    """Yield the fold's models with their true lDDT. The membrane class is set, as by --membrane.

    A generated set that is not in `arguments.work` is skipped.
    """
    names = load_fold_families(arguments)
    families = set(names.values())
    for name in ("built", "built_soluble", "pairs", "models", "models_soluble_more"):
        is_public = name.startswith("models")
        directory = (arguments.data if is_public else arguments.work) / name
        if not directory.exists():
            print(f"skipped {directory}: no such directory", file=sys.stderr)
            continue
        for row in read_tsv(
            arguments.tables / f"{name}.tsv" if is_public else directory / "models.tsv"
        ):
            if f"{name}/{row['target']}" in names if is_public else row["family"] in families:
                path = directory / row["target"] / row["file"]
                structure = valdb.read(path)
                true_lddt = lddt(structure, valdb.read(path.with_name("native.pdb"))).residues
                membrane = locate(structure, row.get("class"))
                yield LabeledModel(
                    path, _get_group_label(name, row), row, structure, membrane, true_lddt
                )


def predict_lddt(structure, model, membrane=None):
    return score(structure, membrane or locate(structure), load_model(model)).score


def read_plddt(example):
    """Return the B-factors of the CA atoms as pLDDT, from 0 to 100; None for another program."""
    if not example.group.endswith(("with pLDDT", "AlphaFold")):
        return None
    values = example.structure.b_factor[:, CA]
    return values * (100 if values.max() <= 1 else 1)


def add_plddt(example, quality, model):
    """Return `quality_with_plddt` where `example` and `model` provide it, else `quality`."""
    plddt, networks = read_plddt(example), load_model(model).parameters.networks
    if plddt is None or not (networks and networks.plddt):
        return quality
    structure = example.structure
    return combine_with_plddt(
        networks.plddt, quality, plddt, structure.segment_index, structure.chain
    )


def compute_roc_auc(predicted, is_positive):
    return (rankdata(predicted)[is_positive].mean() - (is_positive.sum() + 1) / 2) / (
        ~is_positive
    ).sum()


def _get_group_label(name, row):
    if name == "models_soluble_more":
        return f"public soluble, with{'' if row['has_plddt'] == '1' else 'out'} pLDDT"
    if name == "models":
        return f"public membrane, {'AlphaFold' if row['method'] == 'alphafold' else 'other'}"
    if name == "pairs":
        return "low-resolution entries"
    return f"built {row['class'].replace('none', 'soluble')}"
