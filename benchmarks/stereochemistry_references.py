"""Load the outliers that MolProbity and wwPDB report, and assign entries to splits."""

import sys
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import gemmi

sys.path.append(str(Path(__file__).parent.parent / "training"))
from tsv_files import read_tsv

SPLITS = ("development", "test")


class ReferenceOutliers(NamedTuple):
    entry: str
    path: object
    outliers: dict
    """From a kind to its residues, each as (chain, number, insertion code)."""
    clashscore: float | None = None


def assign_split(entry):
    return SPLITS[zlib.crc32(entry.encode()) % 2]


def load_molprobity_outliers(data, tables):
    outliers = defaultdict(lambda: defaultdict(set))
    for row in read_tsv(tables / "molprobity_residues.tsv"):
        for kind in row["kinds"].split(","):
            kind = f"{kind} peptide" if kind in ("cis", "twisted") else kind
            outliers[row["entry"]][kind].add((row["chain"], int(row["number"]), row["insertion"]))
    for row in read_tsv(tables / "molprobity.tsv"):
        entry = row["entry"]
        yield ReferenceOutliers(
            entry, data / row["file"], outliers[entry], float(row["clashscore"])
        )


def list_reports(directory):
    """Return the paths of each entry's validation report and model in `directory`, by entry."""
    return {
        report.name[:4]: (report, next(directory.glob(f"{report.name[:4]}.*")))
        for report in sorted(directory.glob("*_validation.xml"))
    }


def load_wwpdb_outliers(data):
    for entry, (report, model) in list_reports(data / "wwpdb_reports").items():
        yield ReferenceOutliers(entry, model, _parse_report_outliers(report))


def _parse_report_outliers(report):
    """Return the outliers of any conformer in `report`; clashes only between amino acids."""
    outliers, clashes = defaultdict(set), defaultdict(list)
    for residue in ElementTree.parse(report).iter("ModelledSubgroup"):
        residue_info = gemmi.find_tabulated_residue(residue.get("resname"))
        if residue.get("model") != "1" or not (residue_info and residue_info.is_amino_acid()):
            continue
        key = residue.get("chain"), int(residue.get("resnum")), residue.get("icode").strip()
        if residue.get("rama") == "OUTLIER":
            outliers["ramachandran"].add(key)
        if residue.get("cis_peptide"):
            outliers["before a cis peptide"].add(key)
        for child in residue:
            if child.tag == "clash":
                clashes[child.get("cid")].append(key)
            elif child.tag in ("bond-outlier", "angle-outlier"):
                outliers["bond length" if child.tag[0] == "b" else "bond angle"].add(key)
            elif child.tag == "plane-outlier" and child.get("type") == "peptide":
                outliers["before a twisted peptide"].add(key)
    outliers["clash"] = {key for pair in clashes.values() if len(pair) > 1 for key in pair}
    return outliers
