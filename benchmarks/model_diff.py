"""Measure `valdb.diff` on edited entries, and whether every counted outlier has a finding.

Usage: python benchmarks/model_diff.py DATA development|test [MEASURE...]

The measures are side_chains, frames and outliers. The rules were developed on xray_full/ and on
every seventh entry of nucleic/; the test entries are those of wwpdb_reports/ and xray_data/.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

import valdb
from valdb.report.diff import build_diff
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import model_versions

LARGE_RESIDUES = ("ARG", "HIS", "LEU", "MET", "PHE", "TRP", "TYR")
SIDE_CHAINS_PER_ENTRY = 5
MAX_FILE_BYTES = 1_200_000


def list_paths(data, part):
    if part == "development":
        paths = [*data.glob("xray_full/*"), *sorted(data.glob("nucleic/*"))[::7]]
    else:
        paths = [*data.glob("wwpdb_reports/????.cif"), *data.glob("xray_data/*/????.cif")]
        paths += data.glob("xray_data/*/????.pdb")
    return sorted(path for path in paths if path.stat().st_size < MAX_FILE_BYTES)


def find_clashing_pairs(structure):
    measurements = evaluate_stereochemistry(structure, load_default_contours()).measurements
    residues = structure.atomic_model.residue_index[measurements.all_atoms.clashes.atoms]
    return set(map(frozenset, residues.tolist()))


def measure_side_chains(paths):
    """Print how often a side chain that is turned by 120° into a clash gets a new finding."""
    rng, outcomes_by_entry = np.random.default_rng(0), []
    for structure in map(valdb.read, paths):
        report, pairs, outcomes = valdb.assess(structure), find_clashing_pairs(structure), []
        is_eligible = np.isin(structure.residue_name, LARGE_RESIDUES) & ~structure.has_alternates
        is_eligible &= ~structure.missing_atoms.any(axis=1)
        for residue in rng.permutation(np.flatnonzero(is_eligible))[:SIDE_CHAINS_PER_ENTRY]:
            edited = model_versions.rotate_side_chain(structure, residue, rng.choice([-120, 120]))
            if find_clashing_pairs(edited) - pairs:
                diff = build_diff((report, valdb.assess(edited)), (structure, edited), ("a", "b"))
                new = [change.finding for change in diff.new if change.finding.residue_count == 1]
                kinds = {finding.kind for finding in new if finding.first == residue}
                outcomes.append((bool(kinds), "clash" in kinds))
        outcomes_by_entry += [outcomes] * bool(outcomes)
    pooled = np.concatenate(outcomes_by_entry)
    median = np.median([np.mean(outcomes, axis=0)[0] for outcomes in outcomes_by_entry])
    print(
        f"{len(pooled)} side chains of {len(outcomes_by_entry)} entries clash: "
        f"{pooled[:, 0].sum()} have a new finding (median entry {median:.0%}), "
        f"and {pooled[:, 1].sum()} a new clash"
    )


def measure_frames(paths):
    """Print how many entries differ from a rotated, renumbered copy that keeps its cell."""
    counts = Counter()
    for seed, path in enumerate(paths):
        model = model_versions.read_gemmi_structure(path)
        copy = model_versions.rotate_and_renumber(model, seed)
        diff = valdb.diff(*map(model_versions.parse_gemmi_structure, (model, copy)))
        failures = {
            "with a fixed, new or removed finding": diff.fixed or diff.new or diff.removed,
            "with an unmatched residue": " 0 deleted and 0 added" not in diff.notes[0],
            "with a symmetry error in the copy": any(
                (finding.kind, finding.severity) == ("symmetry clash", "error")
                for finding in diff.new_report.findings
            ),
        }
        for label, has_failed in failures.items():
            counts[label] += bool(has_failed)
            if has_failed:
                print(f"  {path}: {label}")
    print(f"{len(paths)} rotated entries: {dict(counts)}")


def measure_outliers(paths):
    """Print how many of the outliers in the column `outliers` no finding lists."""
    outlier_count = unlisted_count = 0
    for path in paths:
        report = valdb.assess(path)
        tables = report.columns, report.summaries["entry_components"]
        outlier_count += len(model_versions.list_outliers(*tables))
        if unlisted := model_versions.list_unlisted_outliers(*tables, report.findings):
            unlisted_count += len(unlisted)
            print(f"  {path}: {unlisted[:5]}")
    print(f"{len(paths)} entries: {outlier_count} outliers, of which {unlisted_count} are unlisted")


if __name__ == "__main__":
    data, part, *measures = Path(sys.argv[1]), *sys.argv[2:]
    paths = list_paths(data, part)
    if "side_chains" in measures or not measures:
        measure_side_chains(paths)
    if "frames" in measures or not measures:
        measure_frames(paths)
    if "outliers" in measures or not measures:
        # Membrane proteins and cryo-EM entries have many more outliers.
        others = [*sorted(data.glob("membrane/*"))[::12], *sorted(data.glob("em/*"))[::12]]
        others = [path for path in others if path.stat().st_size < MAX_FILE_BYTES]
        measure_outliers([*paths, *others, data / "membrane/1bxw.pdb"])
