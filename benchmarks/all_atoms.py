"""Measure the agreement of the all-atom rules with wwPDB's reports and with cctbx.

Usage: python benchmarks/all_atoms.py DATA [development|test]

DATA holds wwpdb_reports/, wwpdb_reports_more/, nucleic/ and reference_values/.
"""

import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import gemmi
import numpy as np
from scipy.stats import spearmanr
from stereochemistry_references import SPLITS, assign_split, list_reports, read_tsv

import valdb
from valdb.checks.check_input import build_residue_id_columns
from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.bond_graph import build_bond_graph
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.nucleic_acids import measure_nucleic_backbone
from valdb.stereochemistry.templates import match_templates

MIN_LIGANDS_PER_ENTRY = 5  # for a correlation within one entry
INCOMPLETE_SUITE = "__"


def list_residue_keys(model):
    """Return (chain, number, insertion code, name) for each residue of the atomic `model`."""
    columns = model.chain_name, model.number, model.insertion, model.residue_name
    return list(zip(*(column.tolist() for column in columns), strict=True))


def get_report_key(element):
    """Return the key of `list_residue_keys` for a report's ModelledSubgroup `element`."""
    number, insertion = int(element.get("resnum")), element.get("icode").strip()
    return element.get("chain"), number, insertion, element.get("resname")


def select_non_amino_acids(keys):
    residue_infos = ((key, gemmi.find_tabulated_residue(key[3])) for key in keys)
    return {key for key, info in residue_infos if not (info and info.is_amino_acid())}


def collect_finding_residues(structure, findings, kind):
    """Return the keys of the residues and partners of the `findings` of `kind`."""
    columns = build_residue_id_columns(structure)
    selected = (finding for finding in findings if finding.kind == kind)
    return {tuple(key) for finding in selected for key in finding.get_residue_ids(columns) if key}


def compare_report(report_path, model_path):
    """Return (valdb's value, the report's) by metric, without those that the report lacks."""
    report, structure = ElementTree.parse(report_path), valdb.read(model_path)
    result = evaluate_stereochemistry(structure, load_default_contours())
    model, all_atoms = structure.atomic_model, result.measurements.all_atoms
    keys = list_residue_keys(model)
    elements = [item for item in report.iter("ModelledSubgroup") if item.get("model") == "1"]

    def collect_report_residues(path):
        return {get_report_key(item) for item in elements if item.find(path) is not None}

    values, entry = {}, report.find("Entry")
    # An NMR report's plain clashscore covers only the well-defined residues.
    clashscore = float(entry.get("clashscore-full-length") or entry.get("clashscore") or -1)
    expected = collect_report_residues("clash")
    if clashscore > 0 and result.totals.clashscore is not None:
        values["clashscore"] = result.totals.clashscore, clashscore
    if expected or clashscore == 0:
        actual = {keys[residue] for residue in (all_atoms.clashing_residues if all_atoms else ())}
        values["residues with a clash"] = actual, expected
        values["  that are no amino acid"] = tuple(map(select_non_amino_acids, (actual, expected)))
    values["symmetry clashes"] = (
        collect_finding_residues(structure, result.findings, "symmetry clash"),
        collect_report_residues("symm-clash"),
    )
    if "NMR" not in (structure.metadata.method or ""):  # NMR reports do not evaluate flips
        values["flips"] = (
            collect_finding_residues(structure, result.findings, "flip"),
            collect_report_residues(".[@flippable-sidechain]"),
        )
    if all_atoms:
        index = {key: residue for residue, key in enumerate(keys)}
        geometry = all_atoms.geometry
        for name, rmsz in (("bonds", geometry.bond_rmsz), ("angles", geometry.angle_rmsz)):
            pairs = [
                (rmsz[index[get_report_key(item)]], float(item.get(f"mogul_{name}_rmsz")))
                for item in elements
                if item.get(f"mogul_{name}_rmsz") and get_report_key(item) in index
            ]
            values[f"ligand RMSZ, {name}"] = np.reshape(pairs, (-1, 2))
    return values


def summarize_clashscores(pairs):
    actual, expected = np.transpose(pairs)
    difference = actual / expected - 1
    return (
        f"median difference {np.median(abs(difference)):.1%}, signed {np.median(difference):+.1%}; "
        f"{len(pairs)} entries"
    )


def summarize_sets(pairs):
    counts = np.array([(len(a & b), len(a - b), len(b - a)) for a, b in pairs if a or b])
    both, extra, missed = counts.sum(axis=0)
    median = np.median(2 * counts[:, 0] / (counts @ (2, 1, 1)))
    return (
        f"F1 {2 * both / (2 * both + extra + missed):.3f} ({both} in both, {extra} extra, "
        f"{missed} missed); median {median:.3f} over {len(counts)} entries"
    )


def summarize_rmsz(tables):
    total = sum(map(len, tables))
    tables = [table[np.isfinite(table[:, 0])] for table in tables]
    correlations = [
        spearmanr(table).statistic for table in tables if len(table) >= MIN_LIGANDS_PER_ENTRY
    ]
    pooled = np.vstack(tables)
    return (
        f"Spearman {spearmanr(pooled).statistic:.3f} ({len(pooled)} of {total} residues); "
        f"median {np.nanmedian(correlations):.3f} over {len(correlations)} entries"
    )


def print_wwpdb_agreement(reports):
    """Print each metric for `reports`, which maps an entry to its report's and model's paths."""
    comparisons = defaultdict(dict)
    for entry, paths in reports.items():
        for metric, value in compare_report(*paths).items():
            comparisons[metric][entry] = value
    summarizers = {"clashscore": summarize_clashscores, "ligand RMSZ": summarize_rmsz}
    for metric, values in comparisons.items():
        summarize = summarizers.get(metric.split(",")[0], summarize_sets)
        excluded = " ".join(sorted(reports.keys() - values.keys())) or "none"
        print(f"  {metric:26} {summarize(list(values.values()))}; excluded: {excluded}")


def load_cctbx_rows(path):
    """Return the rows of the table at `path` by entry and residue, for the first conformer."""
    rows = defaultdict(dict)
    for row in sorted(read_tsv(path), key=lambda row: row["altloc"]):
        rows[row["entry"]].setdefault((row["chain"], int(row["number"]), row["icode"].strip()), row)
    return rows


def print_cctbx_agreement(data, split):
    suites, puckers = (
        load_cctbx_rows(data / "reference_values" / f"nucleic_{name}.tsv")
        for name in ("suites", "puckers")
    )
    matches = defaultdict(lambda: defaultdict(list))
    for path in sorted((data / "nucleic").iterdir()):
        entry = path.stem
        if assign_split(entry) != split or not (suites[entry] or puckers[entry]):
            continue
        model = valdb.read(path).atomic_model
        backbone = measure_nucleic_backbone(
            build_bond_graph(match_templates(model, load_component))
        )
        keys = list_residue_keys(model)
        keys = [keys[residue][:3] for residue in backbone.residue]
        names = dict(zip(keys, backbone.suite, strict=True))
        flags = zip(backbone.is_delta_outlier, backbone.is_epsilon_outlier, strict=True)
        flags = dict(zip(keys, flags, strict=True))
        for key, row in suites[entry].items():
            matches["suite names"][entry].append(
                (names.get(key) or INCOMPLETE_SUITE) == row["suite"]
            )
        for key, row in puckers[entry].items():
            expected = row["delta_outlier"] == "1", row["epsilon_outlier"] == "1"
            matches["pucker outliers"][entry].append(flags.get(key, (False, False)) == expected)
    for metric, by_entry in matches.items():
        pooled = np.concatenate(list(by_entry.values()))
        median = np.median([np.mean(is_equal) for is_equal in by_entry.values()])
        print(
            f"  {metric:26} {pooled.mean():.2%} of {len(pooled)} equal; "
            f"median {median:.1%} over {len(by_entry)} entries"
        )


if __name__ == "__main__":
    data = Path(sys.argv[1])
    reports = list_reports(data / "wwpdb_reports") | list_reports(data / "wwpdb_reports_more")
    for split in sys.argv[2:] or SPLITS:
        selected = {entry: reports[entry] for entry in reports if assign_split(entry) == split}
        print(f"wwPDB, {split} part: {len(selected)} entries")
        print_wwpdb_agreement(selected)
        print(f"cctbx, {split} part")
        print_cctbx_agreement(data, split)
