"""Agreement of the all-atom rules with wwPDB's reports and with cctbx, on real entries."""

import csv
import importlib
from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import spearmanr

from valdb.stereochemistry.backbone_tables import load_backbone_tables
from valdb.stereochemistry.cablam import lookup_cablam_percentiles
from valdb.stereochemistry.rna_suites import assign_suites
from valdb.stereochemistry.torsions import Torsions

ENTRIES = ("1b5f", "1dul", "1o3q", "2hyv", "2qz5", "2voo", "3vd8", "3vfj", "4e2o", "5eu8", "6lu7")
SUITE_COLUMNS = "delta_previous epsilon_previous zeta_previous alpha beta gamma delta"


@pytest.fixture(scope="module")
def comparisons(unpack_dataset, examples_directory):
    """Return the benchmark's comparisons with the reports of ENTRIES, by metric."""
    directory = unpack_dataset("wwpdb_reports") / "wwpdb_reports"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(examples_directory.parent / "benchmarks")
        benchmark = importlib.import_module("all_atoms")
    comparisons = defaultdict(list)
    for entry in ENTRIES:
        paths = directory / f"{entry}_validation.xml", directory / f"{entry}.cif"
        for metric, value in benchmark.compare_report(*paths).items():
            comparisons[metric.strip()].append(value)
    return dict(comparisons)


def test_clashscore_agrees_with_wwpdb(comparisons):
    actual, expected = np.transpose(comparisons["clashscore"])
    assert np.median(abs(actual / expected - 1)) < 0.06


@pytest.mark.parametrize(
    ("metric", "min_f1"),
    [
        ("residues with a clash", 0.92),
        ("that are no amino acid", 0.85),
        ("symmetry clashes", 0.8),
        ("flips", 0.75),
    ],
)
def test_reported_residues_agree_with_wwpdb(comparisons, metric, min_f1):
    pairs = comparisons[metric]
    common_count = sum(len(actual & expected) for actual, expected in pairs)
    total_count = sum(len(actual) + len(expected) for actual, expected in pairs)
    assert 2 * common_count / total_count > min_f1


@pytest.mark.parametrize(
    ("metric", "min_correlation"), [("ligand RMSZ, bonds", 0.75), ("ligand RMSZ, angles", 0.55)]
)
def test_ligand_rmsz_correlates_with_mogul(comparisons, metric, min_correlation):
    assert spearmanr(np.vstack(comparisons[metric]), nan_policy="omit").statistic > min_correlation


def test_cablam_contours_agree_with_cctbx(unpack_dataset):
    path = unpack_dataset("reference_values") / "reference_values" / "cablam_residues.tsv"
    with path.open() as file:
        rows = [
            [float(row[name]) for name in ("mu_in", "mu_out", "nu", "cablam_score")]
            for row in csv.DictReader(file, delimiter="\t")
            if row["cablam_score"] and row["residue"] not in ("GLY", "PRO")
        ]
    angles, scores = np.hsplit(np.array(rows), [3])
    torsions = Torsions(np.zeros(len(rows), int), angles.copy())
    actual = lookup_cablam_percentiles(load_backbone_tables(), torsions) < 0.01
    expected = scores.ravel() < 0.01
    assert 2 * (actual & expected).sum() / (actual.sum() + expected.sum()) > 0.85


def test_suite_names_agree_with_cctbx(unpack_dataset):
    path = unpack_dataset("reference_values") / "reference_values" / "nucleic_suites.tsv"
    with path.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["suite"] != "__"]
    torsions = [[float(row[name] or "nan") for name in SUITE_COLUMNS.split()] for row in rows]
    assert len(rows) > 1000
    assert np.mean(assign_suites(np.array(torsions)) == [row["suite"] for row in rows]) > 0.999
