"""Measure the detection of errors injected into held-out cryo-EM entries, and deposited findings.

Usage: python benchmarks/stereochemistry_injected_errors.py DATA [development|test]

DATA holds em/ and xray/.
"""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
from scipy.spatial import KDTree
from stereochemistry_references import SPLITS, assign_split

import valdb
from valdb.formats.reading import parse_structure
from valdb.stereochemistry.bond_graph import MIN_OCCUPANCY
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.torsions import classify_peptides
from valdb.structure.amino_acids import CB, ELEMENTS, GAMMA, HAS_ATOM, PRO

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import structure_edits
from structure_edits import apply_random_rigid_motion, reverse_chain_order

ERRORS_PER_ENTRY = 10  # errors of a kind in one entry
CLASH_DISTANCE = 2.0  # Å between two heavy atoms


def check_structure(structure):
    return evaluate_stereochemistry(structure, load_default_contours())


def sample_indices(rng, allowed, count=ERRORS_PER_ENTRY):
    return rng.permutation(np.flatnonzero(allowed))[:count].tolist()


def inject_d_residues(structure, is_eligible, rng):
    residues = sample_indices(rng, is_eligible & (structure.atom_index[:, CB] >= 0))
    for residue in residues:
        structure = structure_edits.invert_ca_chirality(structure, residue)
    reported = {
        finding.first
        for finding in check_structure(structure).findings
        if " is D-" in finding.message
    }
    return [residue in reported for residue in residues]


def inject_cis_peptides(structure, is_eligible, rng):
    residues = sample_indices(rng, is_eligible & np.isfinite(classify_peptides(structure).omega), 3)
    for residue in residues:
        structure = structure_edits.set_omega(structure, residue, rng.uniform(-15, 15))
    reported = {
        finding.first
        for finding in check_structure(structure).findings
        if finding.kind == "cis peptide"
    }
    return [residue in reported for residue in residues]


def inject_rotamer_outliers(structure, is_eligible, rng):
    residues = sample_indices(rng, is_eligible & HAS_ATOM[structure.residue_type, GAMMA])
    for residue in residues:
        structure = structure_edits.rotate_chi1(structure, residue, rng.choice([-60, 60]))
    return check_structure(structure).measurements.outliers["rotamer"][residues].tolist()


def inject_clashes(structure, is_eligible, rng):
    """Move terminal side-chain atoms toward a nonlocal carbon; return detection flags."""
    tree, atom_residue, pairs = KDTree(structure.xyz), structure.atom_residue, []
    carbon = ELEMENTS[structure.residue_type[atom_residue], structure.atom_slot] == "C"
    occupied = structure.occupancy[atom_residue, structure.atom_slot] >= MIN_OCCUPANCY
    occupied |= not occupied.any()
    for residue in sample_indices(rng, is_eligible & HAS_ATOM[structure.residue_type, GAMMA]):
        atom = structure.atom_index[residue].max()
        near = tree.query(structure.xyz[atom], 30)[1]
        is_used = np.isin(atom_residue[near], np.ravel(pairs))
        near = near[
            carbon[near] & occupied[near] & (abs(atom_residue[near] - residue) > 2) & ~is_used
        ]
        if len(near) and occupied[atom] and residue not in np.ravel(pairs):
            structure = structure_edits.move_atom_toward(structure, atom, near[0], CLASH_DISTANCE)
            pairs.append((residue, atom_residue[near[0]]))
    findings = check_structure(structure).findings

    def matches_pair(finding, first_residue, second_residue):
        label = (
            rf"{structure.residue_name[second_residue]} {structure.number[second_residue]}(?!\d)"
        )
        return finding.first == first_residue and re.search(label, finding.message)

    return [
        any(matches_pair(finding, i, j) or matches_pair(finding, j, i) for finding in findings)
        for i, j in pairs
    ]


def inject_scale_errors(structure, is_eligible, rng):
    measured = {
        factor: check_structure(structure_edits.scale_coordinates(structure, factor))
        for factor in (0.97, 1.03)
    }
    return [
        abs(result.scale - factor) <= 0.01
        and any(finding.kind == "scale" for finding in result.findings)
        for factor, result in measured.items()
    ]


def check_pose_invariance(structure, is_eligible, rng):
    def summarize_result(model):
        result = check_structure(model)
        codes = zip(model.residue_chain_name, model.number, result.outliers, strict=True)
        messages = [
            (finding.kind, finding.severity, finding.message) for finding in result.findings
        ]
        return result.totals, sorted(codes, key=str), sorted(messages), round(result.scale or 0, 9)

    # An edited model has only its amino acids, and an assembly has no declared links.
    plain = structure_edits.rebuild_atomic_model(structure)
    model = plain.atomic_model
    plain = replace(plain, atomic_model=replace(model, links=model.links[:0]))
    return [
        summarize_result(plain)
        == summarize_result(apply_random_rigid_motion(reverse_chain_order(plain).structure, seed=0))
    ]


def check_hydrogen_invariance(path):
    """Return whether a hydrogen beside every atom of `path` leaves the results unchanged."""
    model = gemmi.read_structure(str(path))
    model.remove_hydrogens()
    results = []
    for _ in range(2):
        text = model.make_mmcif_document().as_string()
        results.append(check_structure(parse_structure(text.encode(), Path("model.cif"))))
        for residue in (residue for chain in model[0] for residue in chain):
            for atom in [atom.clone() for atom in residue]:
                atom.name, atom.element = "H" + atom.name[1:3], gemmi.Element("H")
                atom.pos += gemmi.Position(1, 0, 0)
                residue.add_atom(atom)
    return results[0].totals == results[1].totals and results[0].findings == results[1].findings


INJECTORS = {
    "D-amino acids named": inject_d_residues,
    "cis peptides named": inject_cis_peptides,
    "heavy-atom clashes named": inject_clashes,
    "χ1 turned 60°: rotamer outliers": inject_rotamer_outliers,
    "scale of ±3% found, to 1%": inject_scale_errors,
    "unchanged if turned and reordered": check_pose_invariance,
}


def print_detection_rates(paths):
    outcomes_by_label, rng = defaultdict(list), np.random.default_rng(0)
    for path in paths:
        structure = valdb.read(path)
        result = check_structure(structure)
        for finding in result.findings:
            if finding.kind == "scale":
                print(f"  as deposited, {path.name}: {finding.message}")
        is_complete = ~structure.missing_atoms.any(axis=1) & ~structure.modified
        is_eligible = (
            is_complete
            & (structure.residue_type != PRO)
            & ~result.measurements.outliers["chirality"]
        )
        for label, inject in INJECTORS.items():
            outcomes = inject(
                structure, is_eligible & ~result.measurements.outliers["rotamer"], rng
            )
            outcomes_by_label[label] += outcomes
            if not all(outcomes) and inject is not inject_rotamer_outliers:
                print(f"  missed in {path.name}: {label}")
    outcomes_by_label["unchanged if given hydrogens"] = [
        check_hydrogen_invariance(path) for path in paths[::15]
    ]
    for label, outcomes in outcomes_by_label.items():
        print(f"  {label:34} {sum(outcomes)} of {len(outcomes)}, {np.mean(outcomes):.1%}")


def print_deposited_findings(paths):
    errors, severities, residues, entries = Counter(), Counter(), 0, 0
    for structure in map(valdb.read, paths):
        findings = check_structure(structure).findings
        errors.update(finding.kind for finding in findings if finding.severity == "error")
        severities.update(finding.severity for finding in findings)
        entries += any(finding.severity == "error" for finding in findings)
        residues += len(structure)
    rates = {severity: round(1000 * count / residues, 2) for severity, count in severities.items()}
    print(f"  {entries} of {len(paths)} entries have an error; in 1,000 residues: {rates}")
    print(f"  errors: {dict(errors)}")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for split in sys.argv[2:] or SPLITS:
        paths = [
            path for path in sorted((data / "em").iterdir()) if assign_split(path.stem) == split
        ]
        print(f"em/, {split} part: {len(paths)} entries")
        print_detection_rates(paths)
    if not sys.argv[2:]:
        for directory in ("xray", "em"):
            print(f"{directory}/ as deposited")
            print_deposited_findings(sorted((data / directory).iterdir()))
