"""Measure the detection of errors injected into real entries, and the errors as deposited.

Usage: python benchmarks/all_atoms_errors.py DATA TABLES [injected|deposited|frames]

DATA holds xray_full/, nucleic/ and em/; TABLES holds xray_full.tsv and nucleic.tsv.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import gemmi
import numpy as np
from all_atoms import collect_finding_residues, list_residue_keys
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from stereochemistry_references import read_tsv

import valdb
from valdb.formats.component_dictionary import load_component
from valdb.formats.reading import parse_structure
from valdb.stereochemistry.check import evaluate_stereochemistry
from valdb.stereochemistry.contours import load_default_contours
from valdb.stereochemistry.nucleotide_restraints import get_restraints
from valdb.stereochemistry.templates import match_templates
from valdb.structure.atomic_model import ComponentType

MAX_RESOLUTION = 2.0  # Å
SAMPLE_SIZE = 40
STRAND_SHIFT = 6.0  # Å
OVERLAP_DISTANCE = 2.0  # Å between heavy atoms that an injected error must bring together
CELL_FACTOR = 0.9


def list_high_resolution_paths(data, tables):
    xray = [
        (data / "xray_full" / f"{row['entry']}.cif", row)
        for row in read_tsv(tables / "xray_full.tsv")
    ]
    nucleic = [(data / "nucleic" / row["name"], row) for row in read_tsv(tables / "nucleic.tsv")]
    return [
        path for path, row in xray + nucleic if float(row["resolution"] or "inf") <= MAX_RESOLUTION
    ]


class Entry:
    """A deposited entry, with methods that check an edited copy of its file."""

    def __init__(self, path):
        self.source = gemmi.read_structure(str(path))
        self.source.setup_entities()
        self.structure, self.result = self.check_copy(self.source)
        self.model = self.structure.atomic_model
        self.keys = list_residue_keys(self.model)
        self.match = match_templates(self.model, load_component)
        self.is_solid = self.match.is_heavy & (self.model.occupancy == 1)
        self.protein = np.flatnonzero(self.select(ComponentType.AMINO_ACID))

    @staticmethod
    def check_copy(source):
        text = source.make_mmcif_document().as_string()
        structure = parse_structure(text.encode(), Path("model.cif"))
        return structure, evaluate_stereochemistry(structure, load_default_contours())

    def select(self, *residue_types):
        """Return a mask of the fully occupied heavy atoms of `residue_types`."""
        return self.model.select_type(*residue_types) & self.is_solid

    def find_error_residues(self, source, kind):
        """Return the keys of the residues that have an error of `kind` in `source`."""
        structure, result = self.check_copy(source)
        errors = [finding for finding in result.findings if finding.severity == "error"]
        return collect_finding_residues(structure, errors, kind)

    def move_atoms(self, atoms, xyz):
        """Return a copy of the file's structure with the model's `atoms` at `xyz`."""
        source = self.source.clone()
        positions = dict(zip(map(tuple, self.model.xyz[atoms].round(3)), xyz, strict=True))
        for site in source[0].all():
            position = positions.get(tuple(round(value, 3) for value in site.atom.pos.tolist()))
            if position is not None:
                site.atom.pos = gemmi.Position(*position)
        return source

    def detect_overlap(self, atoms, shift):
        """Shift `atoms`; return whether their residue nearest to the protein has an error."""
        xyz = self.model.xyz[atoms] + shift
        distance = KDTree(self.model.xyz[self.protein]).query(xyz)[0]
        if distance.min() > OVERLAP_DISTANCE:
            return None
        key = self.keys[self.model.residue_index[atoms[distance.argmin()]]]
        return key in self.find_error_residues(self.move_atoms(atoms, xyz), "clash")

    def get_direction_to_protein(self, atoms):
        """Return the unit vector from the center of `atoms` to that of the protein around them."""
        center, protein = self.model.xyz[atoms].mean(axis=0), self.model.xyz[self.protein]
        vector = protein[KDTree(protein).query(center, min(200, len(protein)))[1]].mean(0) - center
        return vector / np.linalg.norm(vector)


def invert_ligand_center(entry, rng):
    """Mirror a ligand's chiral center in the plane of its three neighbors."""
    model, match = entry.model, entry.match
    is_ligand = entry.select(ComponentType.LIGAND, ComponentType.SUGAR)
    reported = collect_finding_residues(entry.structure, entry.result.findings, "chirality")
    for residue in rng.permutation(np.unique(model.residue_index[is_ligand])):
        component = match.get_component(residue)
        if component is None or entry.keys[residue] in reported:
            continue
        atoms = np.flatnonzero(is_ligand & (model.residue_index == residue))
        index = dict(zip(match.template_atom[atoms], atoms, strict=True))
        for center in rng.permutation(get_restraints(component).chiral_centers):
            if set(center) <= index.keys():
                xyz, a, b, c = model.xyz[[index[atom] for atom in center]]
                normal = np.cross(b - a, c - a)
                mirrored = xyz - 2 * normal * ((xyz - a) @ normal) / (normal @ normal)
                source = entry.move_atoms([index[center[0]]], [mirrored])
                return entry.keys[residue] in entry.find_error_residues(source, "chirality")
    return None


def push_ligand(entry, rng):
    residues = entry.model.residue_index
    sizes = np.bincount(residues[entry.select(ComponentType.LIGAND)], minlength=1)
    if sizes.max() < 4 or not len(entry.protein):
        return None
    atoms = np.flatnonzero((residues == sizes.argmax()) & entry.is_solid)
    return entry.detect_overlap(atoms, 3.0 * entry.get_direction_to_protein(atoms))


def push_strand(entry, rng):
    is_nucleotide = entry.select(ComponentType.NUCLEOTIDE)
    if not (is_nucleotide.any() and len(entry.protein)):
        return None
    chains = entry.model.chain_name[entry.model.residue_index]
    atoms = np.flatnonzero(is_nucleotide & (chains == rng.choice(chains[is_nucleotide])))
    return entry.detect_overlap(atoms, STRAND_SHIFT * entry.get_direction_to_protein(atoms))


def place_metal_on_atom(entry, rng):
    metals = np.flatnonzero(entry.select(ComponentType.METAL))
    targets = np.flatnonzero(entry.select(ComponentType.AMINO_ACID, ComponentType.NUCLEOTIDE))
    if not (len(metals) and len(targets)):
        return None
    metal, target = rng.choice(metals), rng.choice(targets)
    source = entry.move_atoms([metal], [entry.model.xyz[target] + rng.uniform(-0.2, 0.2, 3)])
    expected = {entry.keys[residue] for residue in entry.model.residue_index[[metal, target]]}
    return expected <= entry.find_error_residues(source, "clash")


def shrink_cell(entry, rng):
    """Return whether the residue nearest to a copy, by gemmi's own search, has an error."""
    source = entry.source.clone()
    lengths, angles = source.cell.parameters[:3], source.cell.parameters[3:]
    source.cell = gemmi.UnitCell(*(CELL_FACTOR * length for length in lengths), *angles)
    source.setup_cell_images()
    search = gemmi.ContactSearch(OVERLAP_DISTANCE)
    search.ignore, search.min_occupancy = gemmi.ContactSearch.Ignore.SameAsu, 1.0
    search.special_pos_cutoff_sq = 0
    polymer = source.clone()
    polymer.remove_ligands_and_waters()
    polymer.remove_hydrogens()
    neighbors = gemmi.NeighborSearch(polymer[0], polymer.cell, 5).populate()
    contacts = search.find_contacts(neighbors)
    if not contacts:
        return None
    site = min(contacts, key=lambda contact: contact.dist).partner1
    seqid = site.residue.seqid
    key = site.chain.name, seqid.num, seqid.icode.strip(), site.residue.name
    return key in entry.find_error_residues(source, "symmetry clash")


INJECTORS = {
    "inverted ligand centre": invert_ligand_center,
    "ligand pushed into the protein": push_ligand,
    "strand pushed into the protein": push_strand,
    "metal on an atom": place_metal_on_atom,
    "cell 10% too small": shrink_cell,
}


def print_detection_rates(paths):
    """Inject each kind of error into the first SAMPLE_SIZE suitable entries, in random order."""
    outcomes, rng = defaultdict(dict), np.random.default_rng(0)
    for path in rng.permutation(paths)[: 3 * SAMPLE_SIZE]:
        entry = Entry(path)
        if entry.result.measurements.all_atoms is None:
            continue
        for label, inject in INJECTORS.items():
            if len(outcomes[label]) < SAMPLE_SIZE and (outcome := inject(entry, rng)) is not None:
                outcomes[label][path.stem] = outcome
    for label, by_entry in outcomes.items():
        missed = [name for name, is_detected in by_entry.items() if not is_detected]
        print(f"{label:32} {len(by_entry) - len(missed)} of {len(by_entry)}", *missed)


def is_all_atom_finding(finding):
    """Return whether `finding` is about more than the amino acids of one asymmetric unit."""
    addresses = finding.component, finding.partner_component, finding.altloc, finding.partner_altloc
    return any(addresses) or finding.kind == "symmetry clash" or finding.is_whole_model


def print_deposited_errors(paths):
    severities, failed_count = Counter(), 0
    for path in paths:
        findings = evaluate_stereochemistry(valdb.read(path), load_default_contours()).findings
        findings = list(filter(is_all_atom_finding, findings))
        severities.update(finding.severity for finding in findings)
        if errors := [finding.message for finding in findings if finding.severity == "error"]:
            failed_count += 1
            print(f"  {path.stem}: {' | '.join(errors)}")
    print(f"{len(paths) - failed_count} of {len(paths)} entries have no such error; {severities}")


def rotate_model(source, rng):
    transform = gemmi.Transform()
    transform.mat.fromlist(Rotation.random(rng=rng).as_matrix().tolist())
    source[0].transform_pos_and_adp(transform)


def add_symmetry_copy(source, rng):
    """Append the image of each chain under the first symmetry operation, as in an assembly."""
    cell, copy = source.cell, source[0].clone()
    if cell.images:
        copy.transform_pos_and_adp(cell.orth.combine(cell.images[0].combine(cell.frac)))
        for chain in copy:
            source[0].add_chain(chain, unique_name=True)


def print_symmetry_errors_out_of_frame(data, paths):
    """Count the symmetry errors of files with a cell that does not apply to their coordinates."""
    rng = np.random.default_rng(0)
    em_paths = [path for path in sorted((data / "em").iterdir()) if b"CRYST1" in path.read_bytes()]
    for label, candidates, edit in (
        ("cryo-EM", em_paths, None),
        ("rotated", paths, rotate_model),
        ("assembly", paths, add_symmetry_copy),
    ):
        counts = {}
        for path in rng.permutation(candidates)[:SAMPLE_SIZE]:
            if edit:
                edit(source := gemmi.read_structure(str(path)), rng)
                result = Entry.check_copy(source)[1]
            else:
                result = evaluate_stereochemistry(valdb.read(path), load_default_contours())
            kinds = [finding.kind for finding in result.findings if finding.severity == "error"]
            counts[path.stem] = kinds.count("symmetry clash")
        print(f"{label}, {len(counts)} files; symmetry errors: {dict(+Counter(counts))}")


if __name__ == "__main__":
    data, tables = map(Path, sys.argv[1:3])
    paths, parts = list_high_resolution_paths(data, tables), sys.argv[3:]
    if not parts or "injected" in parts:
        print_detection_rates(paths)
    if not parts or "deposited" in parts:
        print_deposited_errors(paths)
    if not parts or "frames" in parts:
        print_symmetry_errors_out_of_frame(data, paths)
