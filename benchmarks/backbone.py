"""Compare CaBLAM, Cβ deviations and Rama-Z with cctbx, or their CPU time with gemmi's parsing.

Usage: python benchmarks/backbone.py DATA development|test|speed

DATA holds em/ and reference_values/; for `speed`, wwpdb_reports*/ and xray_full/.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
from stereochemistry_references import assign_split, read_tsv
from stereochemistry_speed import measure_min_seconds

import valdb
from valdb.stereochemistry.backbone import measure_backbone
from valdb.stereochemistry.backbone_findings import CABLAM_WARNING_PERCENTILE
from valdb.stereochemistry.cablam import CABLAM_OUTLIER_PERCENTILE
from valdb.stereochemistry.cbeta_deviation import CBETA_OUTLIER_DEVIATION
from valdb.stereochemistry.covalent_geometry import evaluate_chirality
from valdb.stereochemistry.torsions import compute_backbone_torsions
from valdb.structure.secondary_structure import assign_secondary_structure


def compute_inputs(structure):
    """Return the arguments of `measure_backbone`, which the other rules compute too."""
    is_d_amino_acid = evaluate_chirality(structure).is_d_amino_acid
    return structure, compute_backbone_torsions(structure, is_d_amino_acid), is_d_amino_acid


def load_residue_values(path, column):
    """Return `column` of the first conformer, by entry and then by residue."""
    values = defaultdict(dict)
    for row in read_tsv(path):
        key = row["chain"], int(row["number"]), row["icode"]
        values[row["entry"]].setdefault(key, float(row[column] or "nan"))
    return values


def align_values(structure, values):
    keys = structure.residue_chain_name, structure.number, structure.insertion
    return np.array([values.get(key, np.nan) for key in zip(*keys, strict=True)])


def print_f1(title, mask_pairs):
    both, total = np.transpose([((a & b).sum(), a.sum() + b.sum()) for a, b in mask_pairs])
    expected_count = sum(expected.sum() for _, expected in mask_pairs)
    print(
        f"{title}: F1 {2 * both.sum() / total.sum():.3f}, median over entries "
        f"{np.median(2 * both[total > 0] / total[total > 0]):.3f}; cctbx has {expected_count}"
    )


def print_agreement(data, split):
    references = data / "reference_values"
    cablam = load_residue_values(references / "cablam_residues.tsv", "cablam_score")
    cbeta = load_residue_values(references / "cbeta_residues.tsv", "outlier")
    deviations = load_residue_values(references / "cbeta_residues.tsv", "deviation")
    cablam_pairs, cbeta_pairs, is_warning_confirmed, rama_z = [], [], [], []
    cbeta_errors, unique_pairs = [], []
    for row in read_tsv(references / "backbone_entries.tsv"):
        if assign_split(row["entry"]) != split:
            continue
        structure = valdb.read(data / row["file"])
        backbone = measure_backbone(*compute_inputs(structure))
        expected = align_values(structure, cablam[row["entry"]]) < CABLAM_OUTLIER_PERCENTILE
        cablam_pairs.append((backbone.cablam < CABLAM_OUTLIER_PERCENTILE, expected))
        is_warning_confirmed += expected[backbone.cablam < CABLAM_WARNING_PERCENTILE].tolist()
        expected = align_values(structure, cbeta[row["entry"]]) == 1
        cbeta_pairs.append((backbone.cbeta_deviation >= CBETA_OUTLIER_DEVIATION, expected))
        # cctbx mixes the atoms of neighbors that have the same number in the file.
        is_unique = np.diff(structure.number, append=np.nan) != 0
        unique_pairs.append([mask[is_unique] for mask in cbeta_pairs[-1]])
        expected = align_values(structure, deviations[row["entry"]])
        cbeta_errors.append(np.nanmax(np.abs(backbone.cbeta_deviation - expected)[is_unique]))
        rama_z.append((backbone.rama_z.value, float(row["rama_z"])))
    print(f"{split} part: {len(rama_z)} entries")
    print_f1("CaBLAM outliers", cablam_pairs)
    print(f"CaBLAM warnings that are outliers in cctbx: {np.mean(is_warning_confirmed):.1%}")
    print_f1("Cβ deviations", cbeta_pairs)
    print_f1("  without repeated residue numbers", unique_pairs)
    print(f"  their largest difference {max(cbeta_errors):.3f} Å")
    actual, expected = np.transpose(rama_z)
    median, maximum = np.percentile(np.abs(actual - expected), [50, 100])
    r = np.corrcoef(actual, expected)[0, 1]
    print(f"Rama-Z: median difference {median:.2f}, largest {maximum:.2f}, r = {r:.3f}")


def print_speed(data):
    rows = []
    for path in sorted([*data.glob("wwpdb_reports*/*.cif"), *data.glob("xray_full/*.cif")]):
        if not len(structure := valdb.read(path)):
            continue
        calls = (
            (gemmi.read_structure, str(path)),
            (lambda inputs: measure_backbone(*inputs).rama_z, compute_inputs(structure)),
            (lambda original: assign_secondary_structure(replace(original)), structure),
        )
        rows.append([measure_min_seconds(*call, runs=3) for call in calls])
    parsing, checks, dssp = np.transpose(rows)
    for title, seconds in (("the three checks", checks), ("with DSSP", checks + dssp)):
        print(
            f"{title}: {seconds.sum() / parsing.sum():.2f} of gemmi's parsing over {len(rows)} "
            f"files; median {np.median(seconds / parsing):.2f}, {1e3 * np.median(seconds):.1f} ms"
        )


if __name__ == "__main__":
    if sys.argv[2] == "speed":
        print_speed(Path(sys.argv[1]))
    else:
        print_agreement(Path(sys.argv[1]), sys.argv[2])
