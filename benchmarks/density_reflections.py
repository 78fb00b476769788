"""Compare R-factors and RSCC with those of cctbx and wwPDB, and count difference peaks.

Usage: python benchmarks/density_reflections.py DATA TABLES development|test|all

DATA holds xray_data/ and reference_values/, and TABLES holds xray_data.tsv.
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from density_data import list_entries

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.reflection_fit import fit_reflections

R_TOLERANCE = 0.02


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_rscc(path):
    """Return the RSCC of each residue's first conformer, by entry and residue ID."""
    tables = defaultdict(dict)
    for row in read_rows(path):
        residue_id = row["chain"], int(row["number"]), row["insertion"], row["residue"]
        tables[row["entry"]].setdefault(residue_id, float(row["rscc"] or "nan"))
    return tables


def correlate_rscc(model, rscc, reference):
    """Return Pearson's r of `rscc` and `reference` over all residues, waters included."""
    residue_ids = zip(
        model.chain_name, model.number, model.insertion, model.residue_name, strict=True
    )
    pairs = np.array([rscc, [reference.get(residue_id, np.nan) for residue_id in residue_ids]])
    return np.corrcoef(pairs[:, np.isfinite(pairs).all(axis=0)])[0, 1]


def main(data, tables, part):
    references = data / "reference_values"
    cctbx_r = {
        row["entry"]: float(row["r_work_all_reflections"])
        for row in read_rows(references / "xray_summary_cctbx.tsv")
    }
    rscc_tables = {
        "cctbx": read_rscc(references / "xray_rscc_cctbx.tsv"),
        "wwPDB": read_rscc(references / "xray_rscc_wwpdb_published.tsv"),
    }
    r_differences, r_free_differences, correlations = [], [], defaultdict(list)
    severities, warning_counts, residue_count = Counter(), [], 0
    for entry in list_entries(data, tables, "reflections", part):
        structure = valdb.read(entry.model_path)
        fit = fit_reflections(structure, ExperimentalData("reflections", entry.data_path))
        r_work, r_free = fit.summary["calculated_r_work"], fit.summary["calculated_r_free"]
        line = f"{entry.name:15} {fit.resolution:.2f} Å  R-work {r_work or np.nan:.3f}"
        if entry.name in cctbx_r:
            r_differences.append(r_work - cctbx_r[entry.name])
            line += f" (cctbx {cctbx_r[entry.name]:.3f})"
        if r_free and structure.metadata.r_free:
            r_free_differences.append(r_free - structure.metadata.r_free)
            line += f"  R-free {r_free:.3f} (header {structure.metadata.r_free:.3f})"
        for source, table in rscc_tables.items():
            if entry.name in table:
                r = correlate_rscc(structure.atomic_model, fit.rscc.whole, table[entry.name])
                correlations[source].append(r)
                line += f"  r with {source} {r:.3f}"
        counts = Counter(f.severity for f in fit.findings if f.kind == "difference peak")
        severities += counts
        warning_counts.append(counts["error"] + counts["warning"])
        residue_count += len(structure)
        print(
            line, dict(counts), *(f.message for f in fit.findings if f.is_whole_model), flush=True
        )

    for title, differences in (("cctbx's R", r_differences), ("header R-free", r_free_differences)):
        errors = np.abs(differences)
        print(
            f"within {R_TOLERANCE} of {title}: {(errors <= R_TOLERANCE).sum()} of {len(errors)}; "
            f"median difference {np.median(errors):.3f}"
        )
    for source, values in correlations.items():
        print(f"RSCC with {source}: median r {np.median(values):.3f}, minimum {min(values):.3f}")
    print(f"difference peaks in {residue_count:,} residues: {dict(severities)}")
    print(f"median errors and warnings per entry: {np.median(warning_counts):g}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
