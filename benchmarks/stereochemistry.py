"""Measure agreement with MolProbity and wwPDB's reports, on held-out entries.

Usage: python benchmarks/stereochemistry.py DATA TABLES [development|test]

DATA holds em/ and wwpdb_reports/; TABLES holds molprobity.tsv and molprobity_residues.tsv.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from stereochemistry_references import (
    SPLITS,
    assign_split,
    load_molprobity_outliers,
    load_wwpdb_outliers,
)

import valdb
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours

PEPTIDES = ("cis peptide", "twisted peptide")
ROWS = {
    "MolProbity": [("ramachandran",), ("rotamer",), ("clash",), PEPTIDES],
    "wwPDB": [("ramachandran",), ("clash",), PEPTIDES, ("bond length", "bond angle")],
}


def build_reference_mask(reference, structure, kind):
    """Return the `kind` outlier mask. wwPDB assigns a peptide to the residue before the bond."""
    keys = structure.residue_chain_name, structure.number, structure.insertion
    keys = list(zip(*(column.tolist() for column in keys), strict=True))
    is_listed, before = (
        np.array([key in reference.outliers.get(name, ()) for key in keys])
        for name in (kind, f"before a {kind}")
    )
    after = np.roll(before, 1) & (kind != "cis peptide" or structure.residue_name != "PRO")
    return is_listed | after


def mask_protein_clashes(result):
    """Return a mask of the residues that clash with an amino acid, which the references list."""
    structure, all_atoms = result.measurements.structure, result.measurements.all_atoms
    atoms = all_atoms.clashes.atoms if all_atoms else np.empty((0, 2), int)
    positions = structure.model_positions[structure.atomic_model.residue_index[atoms]]
    return np.isin(np.arange(len(structure)), positions[(positions >= 0).all(axis=1)])


def print_agreement(source, references):
    counts, clashscores = defaultdict(lambda: np.zeros(3, int)), []
    for reference in references:
        structure = valdb.read(reference.path)
        result = evaluate_stereochemistry(structure, load_default_contours())
        outliers = result.measurements.outliers | {"clash": mask_protein_clashes(result)}
        for kinds in ROWS[source]:
            actual = np.any([outliers[kind] for kind in kinds], axis=0)
            expected = np.any(
                [build_reference_mask(reference, structure, kind) for kind in kinds], axis=0
            )
            if kinds == ("rotamer",):  # the table does not judge these two
                actual &= ~np.isin(structure.residue_name, ("ARG", "LYS"))
            counts[kinds] += (
                (actual & expected).sum(),
                (actual & ~expected).sum(),
                (expected & ~actual).sum(),
            )
        if reference.clashscore is not None:
            clashscores.append((result.totals.protein_clashscore, reference.clashscore))
    for kinds, (both, extra, missed) in counts.items():
        f1 = 2 * both / (2 * both + extra + missed)
        print(
            f"  {', '.join(kinds):30} F1 {f1:.3f}  ({both} in both, {extra} extra, {missed} missed)"
        )
    if clashscores:
        actual, expected = np.transpose(clashscores)
        relative_error = np.median(np.abs(actual - expected) / np.maximum(expected, 0.01))
        r = np.corrcoef(actual, expected)[0, 1]
        print(f"  clashscore: {relative_error:.1%} apart at the median, r = {r:.4f}")


if __name__ == "__main__":
    data, tables = map(Path, sys.argv[1:3])
    sources = {
        "MolProbity": list(load_molprobity_outliers(data, tables)),
        "wwPDB": list(load_wwpdb_outliers(data)),
    }
    for split in sys.argv[3:] or SPLITS:
        for source, references in sources.items():
            selected = [
                reference for reference in references if assign_split(reference.entry) == split
            ]
            print(f"{source}, {split} part: {len(selected)} entries")
            print_agreement(source, selected)
