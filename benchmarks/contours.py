"""Measure the agreement of Ramachandran and rotamer findings with MolProbity's outliers.

Usage: python benchmarks/contours.py DATA TABLES [development|test]

DATA holds em/ and top8000/; TABLES holds em.tsv, molprobity.tsv and molprobity_residues.tsv.
The published grids stand in for MolProbity where its table is silent: for ARG and LYS, and for
the entries that it does not cover.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stereochemistry import build_reference_mask
from stereochemistry_references import SPLITS, assign_split, load_molprobity_outliers, read_tsv

import valdb
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.measurements import measure_geometry
from valdb.stereochemistry.top8000 import read_top8000_directory

KINDS = ("ramachandran", "rotamer")
RECENT_DATE = "2020"


class Comparison(NamedTuple):
    """Residue masks for one entry and one kind of outlier."""

    is_recent: bool
    expected: np.ndarray
    is_in_table: np.ndarray  # where `expected` is from MolProbity's table
    published: np.ndarray  # outliers by the published grids
    counted: np.ndarray  # this and the following are by the shipped contours
    warned: np.ndarray
    listed: np.ndarray


def compare_entry(path, is_recent, published_contours, reference):
    """Yield a `Comparison` for each of `KINDS`. `reference` is None if the table lacks `path`."""
    structure = valdb.read(path)
    published = measure_geometry(structure, published_contours, {}).outliers
    result = evaluate_stereochemistry(structure, load_default_contours())
    for kind in KINDS:
        expected, is_in_table = published[kind], np.full(len(structure), reference is not None)
        if reference:
            is_in_table &= (kind != "rotamer") | ~np.isin(structure.residue_name, ("ARG", "LYS"))
            expected = np.where(
                is_in_table, build_reference_mask(reference, structure, kind), expected
            )
        # An outlier without a finding of its own is named by the finding on its cause.
        counted = result.measurements.outliers[kind]
        warned, listed = np.zeros_like(counted), counted.copy()
        for finding in result.findings:
            if finding.kind == kind:
                warned[finding.first], listed[finding.first] = finding.severity != "note", True
        yield Comparison(is_recent, expected, is_in_table, published[kind], counted, warned, listed)


def format_ratio(title, pairs):
    """Return the pooled and the median ratio of `pairs`, a numerator and denominator per entry."""
    numerators, denominators = np.transpose(pairs)
    ratios = numerators[denominators > 0] / denominators[denominators > 0]
    return (
        f"    {title:36} {numerators.sum() / denominators.sum():.3f} "
        f"({numerators.sum()} of {denominators.sum()}), "
        f"median {np.median(ratios):.3f} over {len(ratios)} entries"
    )


def count_common(mask, other):
    """Return how many residues of `mask` are in `other`, and how many it has."""
    return (mask & other).sum(), mask.sum()


def count_f1_terms(actual, expected):
    return 2 * (actual & expected).sum(), actual.sum() + expected.sum()


def print_agreement(comparisons):
    metrics = {
        "published grids: F1, in the table": lambda row: count_f1_terms(
            row.published & row.is_in_table, row.expected & row.is_in_table
        ),
        "shipped: warnings confirmed": lambda row: count_common(row.warned, row.expected),
        "shipped: outliers listed": lambda row: count_common(row.expected, row.listed),
        "shipped: outliers warned of": lambda row: count_common(row.expected, row.warned),
        "shipped: F1 of counted outliers": lambda row: count_f1_terms(row.counted, row.expected),
    }
    for title, count_terms in metrics.items():
        pairs = list(map(count_terms, comparisons))
        if np.any(pairs):
            print(format_ratio(title, pairs))


if __name__ == "__main__":
    data, tables = map(Path, sys.argv[1:3])
    contours = read_top8000_directory(data / "top8000")
    references = {row.entry: row for row in load_molprobity_outliers(data, tables)}
    for split in sys.argv[3:] or SPLITS:
        entries = [
            compare_entry(
                data / "em" / row["file"],
                row["deposited"] >= RECENT_DATE,
                contours,
                references.get(row["entry"]),
            )
            for row in read_tsv(tables / "em.tsv")
            if assign_split(row["entry"]) == split
        ]
        for kind, rows in zip(KINDS, zip(*map(list, entries), strict=True), strict=True):
            in_table = [row for row in rows if row.is_in_table.any()]
            for title, selected in {
                "all entries": rows,
                f"since {RECENT_DATE}": [row for row in rows if row.is_recent],
                "entries of the table": in_table,
                f"of the table, since {RECENT_DATE}": [row for row in in_table if row.is_recent],
            }.items():
                print(f"{split}, {kind}, {title}: {len(selected)}")
                print_agreement(selected)
