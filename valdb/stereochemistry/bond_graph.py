"""The bonds of a whole model: each component's own, the links between residues, and metal sites.

Many files declare no links, so chemistry and distance decide as well. Distance alone never does:
two atoms that were pushed together must stay a clash.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import lru_cache

import gemmi
import numpy as np

from valdb.formats.component_types import IS_METAL, STANDARD_RESIDUES
from valdb.stereochemistry.atom_types import IS_ACCEPTOR
from valdb.stereochemistry.templates import NO_TEMPLATE, TemplateMatch
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType, mask_consecutive_numbers
from valdb.structure.components import CARBON, NITROGEN, OXYGEN, ChemicalComponent
from valdb.structure.neighbors import CellList, build_cell_list, find_close_pairs

MIN_OCCUPANCY = 0.1  # below it, an atom has no contacts
CONTACT_RADIUS = 4.0  # Å between two heavy atoms whose hydrogens just clash

# Distances in Å.
MAX_LINK_LENGTH = 3.0  # declared, or between consecutively numbered residues of a polymer
MAX_METAL_BOND_LENGTH = 2.8
_MAX_UNNUMBERED_LINK_LENGTH = 2.0
_MAX_ISOPEPTIDE_LENGTH = 2.3  # refined without a restraint
BOND_TOLERANCE, _MIN_BOND_FRACTION = 0.4, 0.78  # relative to the sum of covalent radii
_MIN_SG_TO_CB_DISTANCE = 2.2  # across a disulfide, where it should be 3.05
_MIN_OXO_DISTANCE = 1.4  # from a metal to a single oxygen, which may be an oxo ligand
_MAX_WEAK_DONOR_DISTANCE = 2.3
_MIN_RING_PLANE_COSINE = np.cos(np.radians(35))

_COVALENT_RADIUS = np.array([gemmi.Element(number).covalent_r for number in range(119)])
_HALOGENS = (9, 17, 35, 53)
_MAX_LINKS_PER_RESIDUE_PAIR = 2  # inferred for unknown residues; more indicate an overlap


class _Role(IntFlag):
    """The kinds of link that an atom can form."""

    PEPTIDE_END = auto()
    PEPTIDE_START = auto()
    NUCLEOTIDE_END = auto()
    NUCLEOTIDE_START = auto()
    STANDARD = auto()
    MONATOMIC = auto()
    ACYL = auto()
    NUCLEOPHILE = auto()
    THIOL = auto()
    # The links that oxidases, catalases and peroxidases make to a tyrosine.
    RING_SUBSTITUENT = auto()
    TYROSINE_RING = auto()
    HISTIDINE_ND1 = auto()
    TYROSINE_CB = auto()


# Their carbonyl carbon is always linked, though the CCD marks no leaving atom.
_ACYL_CAPS = ("ACE", "FOR")
_ROLE_ATOMS = {
    _Role.PEPTIDE_START: "NH2 N, NME N",
    _Role.ACYL: "ASN CG, ASP CG, GLN CD, GLU CD",
    _Role.NUCLEOPHILE: (
        "LYS NZ, CYS SG, SER OG, THR OG1, TYR OH, HIS ND1, HIS NE2, ASN ND2, "
        "ASP OD1, ASP OD2, GLU OE1, GLU OE2"
    ),
    _Role.THIOL: "CYS SG, DCY SG",
    _Role.RING_SUBSTITUENT: "CYS SG, MET SD, HIS NE2, TRP CH2",
    _Role.TYROSINE_RING: "TYR CE1, TYR CE2",
    _Role.HISTIDINE_ND1: "HIS ND1",
    _Role.TYROSINE_CB: "TYR CB",
}
# By a part of the component's category.
_BACKBONE_ROLES = {
    "peptide": {"C": _Role.PEPTIDE_END, "N": _Role.PEPTIDE_START},
    "na ": {"O3'": _Role.NUCLEOTIDE_END, "P": _Role.NUCLEOTIDE_START},
}


@dataclass(frozen=True, eq=False)
class BondGraph:
    """Bonds between the heavy atoms of `match.model`, as indices into its atoms."""

    match: TemplateMatch
    links: IntArray  # (links, 2) covalent bonds that no component has
    # (links, 2) undeclared, and explained by no leaving atom: each is a link or a clash
    ambiguous_links: IntArray
    metal_bonds: IntArray  # (bonds, 2) a metal and a donor atom of another residue
    neighbor_start: IntArray  # (atoms + 1,) into `neighbors`
    neighbors: IntArray  # over all these kinds of bond; by residue, then in dictionary order
    occupied_atoms: IntArray  # heavy, with an occupancy of at least MIN_OCCUPANCY
    cells: CellList  # of `occupied_atoms`, in their order


def build_bond_graph(match: TemplateMatch) -> BondGraph:
    """Return the bonds of a matched model. Raise `CoincidentAtomsError` if atoms coincide."""
    model = match.model
    is_occupied = match.is_heavy & (model.effective_occupancy >= np.float32(MIN_OCCUPANCY))
    occupied = np.flatnonzero(is_occupied & np.isfinite(model.xyz.sum(axis=1)))
    cells = build_cell_list(model.xyz[occupied], CONTACT_RADIUS)
    finder = _LinkFinder(match, occupied, cells)
    declared = model.links[match.is_heavy[model.links].all(axis=1)]
    declared = declared[finder.measure_distances(*declared.T) <= MAX_LINK_LENGTH]
    declared = declared[~finder.mask_distorted_disulfides(declared)]
    links = np.vstack([finder.find_backbone_links(), declared])
    inferred, ambiguous = finder.infer_links(links)
    links = _drop_repeated_pairs(np.vstack([links, inferred]), match)
    ambiguous = _drop_repeated_pairs(ambiguous, match)
    ambiguous = ambiguous[~np.isin(encode_pairs(ambiguous), encode_pairs(links))]
    is_to_metal = IS_METAL[match.types.element[links]].any(axis=1)
    is_to_metal &= np.diff(model.residue_index[links])[:, 0] != 0
    links, metal_bonds = links[~is_to_metal], finder.find_metal_bonds()

    edges = np.vstack([match.bonds, links, ambiguous, metal_bonds])
    source, target = edges.ravel(), edges[:, ::-1].ravel()
    rank = np.empty(len(model), np.int64)
    rank[np.argsort(model.residue_index << 16 | match.template_atom & 0xFFFF, kind="stable")] = (
        np.arange(len(model))
    )
    order = np.argsort(source.astype(np.int64) * len(model) + rank[target], kind="stable")
    start = np.append(0, np.cumsum(np.bincount(source, minlength=len(model))))
    return BondGraph(match, links, ambiguous, metal_bonds, start, target[order], occupied, cells)


def gather_atom_values(
    match: TemplateMatch, tabulate: Callable[[ChemicalComponent], IntArray], default: int
) -> IntArray:
    """Return (atoms,): each atom's item of `tabulate(component)`, or `default` if it has none."""
    values: IntArray = np.concatenate([*map(tabulate, match.components), [default]])
    return values.take(match.template_rows)


def sum_covalent_radii(elements: IntArray) -> FloatArray:
    """Return the single-bond length in Å for each row of `elements`, (pairs, 2) atomic numbers."""
    lengths: FloatArray = _COVALENT_RADIUS[elements].sum(axis=1)
    return lengths


def encode_pairs(pairs: IntArray) -> IntArray:
    """Return one integer key for each of `pairs`, independent of the order within a pair."""
    keys: IntArray = np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)
    return keys


def _drop_repeated_pairs(pairs: IntArray, match: TemplateMatch) -> IntArray:
    """Return the distinct `pairs` that are not in `match.bonds`."""
    keys = np.unique(encode_pairs(pairs))
    first, second, residue = keys >> 32, keys & 0xFFFFFFFF, match.model.residue_index
    is_new = residue[first] != residue[second]
    if not is_new.all():
        existing = encode_pairs(match.bonds)
        is_new[~is_new] = ~np.isin(keys[~is_new], existing)
    return np.compress(is_new & (first != second), np.column_stack([first, second]), axis=0)


@lru_cache(4096)
def _assign_roles(component: ChemicalComponent) -> IntArray:
    """Return the `_Role` flags of each atom of `component`."""
    roles = np.full(len(component), _Role.STANDARD * (component.name in STANDARD_RESIDUES))
    for atom, name in enumerate(component.atom_names):
        for role, labels in _ROLE_ATOMS.items():
            roles[atom] |= role * (f"{component.name} {name}" in labels.split(", "))
        for category, backbone_roles in _BACKBONE_ROLES.items():
            roles[atom] |= backbone_roles.get(name, 0) * (category in component.category)
        if component.category == "non-polymer" and _is_formyl_carbon(component, atom):
            roles[atom] |= _Role.PEPTIDE_END
    if len(component) == 1 and not roles[0] & _Role.PEPTIDE_START:
        roles |= _Role.MONATOMIC
    return roles


def _is_formyl_carbon(component: ChemicalComponent, atom: int) -> bool:
    """Whether `atom` is an aldehyde's carbon, which is how the CCD describes an acyl cap."""
    double_bonds = component.bonds[component.bond_order == 2]
    elements = component.element[double_bonds[(double_bonds == atom).any(axis=1)]]
    return bool(component.hydrogen_names[atom]) and np.sort(elements).tolist() == [[CARBON, OXYGEN]]


@lru_cache(4096)
def _count_bonded_heteroatoms(component: ChemicalComponent) -> IntArray:
    is_heteroatom = component.element[component.bonds[:, ::-1]] != CARBON
    counts = np.bincount(component.bonds[is_heteroatom], minlength=len(component))
    if component.name in _ACYL_CAPS:
        counts[_assign_roles(component) & _Role.PEPTIDE_END > 0] += 1
    return counts


class _LinkFinder:
    def __init__(self, match: TemplateMatch, occupied: IntArray, cells: CellList) -> None:
        self.match, self.model = match, match.model
        self.occupied, self.cells = occupied, cells
        self.residue, self.element = match.model.residue_index, match.types.element
        self.roles = gather_atom_values(match, _assign_roles, 0).astype(np.int16)

    def measure_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        distances: FloatArray = np.linalg.norm(
            self.model.xyz[first] - self.model.xyz[second], axis=1
        )
        return distances

    def find_backbone_links(self) -> IntArray:
        """Return the peptide and phosphodiester bonds between successive residues."""
        model, links = self.model, []
        is_consecutive = mask_consecutive_numbers(model.number, model.insertion)
        for roles in _BACKBONE_ROLES.values():
            ends, starts = (np.flatnonzero(self._select(role)) for role in roles.values())
            low, high = (
                np.searchsorted(self.residue[starts], self.residue[ends] + step) for step in (1, 2)
            )
            first = np.repeat(ends, high - low)
            offsets = np.repeat(high - np.cumsum(high - low), high - low)
            second = starts[offsets + np.arange(len(first))]
            residue = self.residue[first]
            limit = np.where(is_consecutive[residue], MAX_LINK_LENGTH, _MAX_UNNUMBERED_LINK_LENGTH)
            is_linked = model.chain_name[residue] == model.chain_name[residue + 1]
            is_linked &= self.measure_distances(first, second) <= limit
            links.append(np.column_stack([first, second])[is_linked])
        return np.vstack(links)

    def infer_links(self, known_links: IntArray) -> tuple[IntArray, IntArray]:
        """Return the bonds that chemistry and distance imply, and those that they only allow.

        An atom in `known_links` has no open valence. The two results may share pairs.
        """
        match, model, residue = self.match, self.model, self.residue
        is_open = self._select_open_valences(known_links)
        is_untyped = match.template_atom == NO_TEMPLATE
        is_amino_acid = model.select_type(ComponentType.AMINO_ACID)
        is_standard = self._select(_Role.STANDARD)
        is_modified = is_amino_acid & ~is_standard
        is_heterogeneous = self._select_heterogeneous_positions()[residue]
        is_nucleophile = self._select(_Role.NUCLEOPHILE)
        is_substituent = self._select(_Role.RING_SUBSTITUENT)
        is_searched = is_open | is_untyped | is_modified | is_heterogeneous
        is_searched |= is_nucleophile | is_substituent
        first, second, distance = self._find_close_pairs(is_searched & ~IS_METAL[self.element], 2.6)

        ideal = sum_covalent_radii(self.element[np.column_stack([first, second])])
        is_isopeptide = is_open[first] & self._select(_Role.ACYL)[first] & is_nucleophile[second]
        limit = np.where(is_isopeptide, _MAX_ISOPEPTIDE_LENGTH, ideal + BOND_TOLERANCE)
        is_within_residue = residue[first] == residue[second]
        is_near = (distance < limit) & (is_within_residue | (distance > _MIN_BOND_FRACTION * ideal))
        is_near &= ~is_within_residue | is_untyped[first]
        is_inert = self._select(_Role.MONATOMIC) | np.isin(self.element, _HALOGENS)
        is_inert |= IS_METAL[self.element] | model.select_type(ComponentType.WATER)
        is_near &= is_within_residue | ~(is_inert[first] | is_inert[second])
        first, second, is_within_residue = (
            first[is_near],
            second[is_near],
            is_within_residue[is_near],
        )

        pairs = np.column_stack([first, second])
        is_heteroatom = self.element[second] != CARBON
        is_thiol = self._select(_Role.THIOL)
        is_adjacent = model.chain_name[residue[first]] == model.chain_name[residue[second]]
        is_adjacent &= abs(model.number[residue[first]] - model.number[residue[second]]) <= 1
        is_electrophile = ~is_standard[second] & (self.element[second] != NITROGEN)
        is_electrophile &= self.element[second] != OXYGEN
        is_to_unknown = is_adjacent & is_untyped[first] & ~is_within_residue
        link_count = self._count_links_per_residue_pair(pairs, is_to_unknown)
        is_unknown_backbone = (link_count == 1) & (self.element[first] != self.element[second])
        is_to_modified = is_modified[first] & is_amino_acid[second]
        is_ambiguous = (is_nucleophile[first] & is_electrophile) | is_to_modified
        is_ambiguous |= is_to_unknown & (link_count <= _MAX_LINKS_PER_RESIDUE_PAIR)
        is_implied = (
            is_within_residue
            | (is_open[first] & (is_heteroatom | is_open[second]))
            | (self._select(_Role.HISTIDINE_ND1)[first] & self._select(_Role.TYROSINE_CB)[second])
            | (is_adjacent & is_to_modified & ~is_nucleophile[second])
            | (is_adjacent & is_heterogeneous[first])
            | (is_to_unknown & is_unknown_backbone & ~is_nucleophile[second])
        )
        is_ring = self._select(_Role.TYROSINE_RING)
        for is_candidate, has_geometry in (
            (is_thiol[first] & is_thiol[second], self._has_disulfide_geometry),
            (is_substituent[first] & is_ring[second], self._is_in_tyrosine_plane),
        ):
            if is_candidate.any():
                is_implied[is_candidate] |= has_geometry(first[is_candidate], second[is_candidate])
        return pairs[is_implied], pairs[is_ambiguous]

    def mask_distorted_disulfides(self, links: IntArray) -> BoolArray:
        """Return (links,): the disulfides among `links` in which a sulfur overlaps the other CB."""
        is_thiol = self._select(_Role.THIOL)
        is_distorted: BoolArray = is_thiol[links[:, 0]] & is_thiol[links[:, 1]]
        if is_distorted.any():
            is_distorted[is_distorted] = ~self._has_disulfide_geometry(*links[is_distorted].T)
        return is_distorted

    def find_metal_bonds(self) -> IntArray:
        """Return (bonds, 2): a metal and a donor. A metal that lies on an atom has none."""
        is_metal = IS_METAL[self.element]
        if not is_metal.any():
            return np.empty((0, 2), np.int64)
        metal, atom, distance = self._find_close_pairs(is_metal, MAX_METAL_BOND_LENGTH)
        is_external = self.residue[metal] != self.residue[atom]
        ideal = sum_covalent_radii(self.element[np.column_stack([metal, atom])])
        is_oxo = self._select(_Role.MONATOMIC)[atom] & (self.element[atom] == OXYGEN)
        min_distance = np.where(is_oxo, _MIN_OXO_DISTANCE, _MIN_BOND_FRACTION * ideal)
        is_buried = np.isin(metal, metal[is_external & (distance < min_distance)])
        is_carbon = self.element[atom] == CARBON
        is_donor = IS_ACCEPTOR[self.match.types.heavy_sphere[atom]] & ~is_carbon
        is_polymer = self.model.select_type(ComponentType.AMINO_ACID, ComponentType.NUCLEOTIDE)
        is_weak_donor = ~is_metal[atom] & ~(is_carbon & is_polymer[atom])
        is_donor |= is_weak_donor & (distance < _MAX_WEAK_DONOR_DISTANCE)
        is_bond = is_external & is_donor & ~is_buried
        return np.compress(is_bond, np.column_stack([metal, atom]), axis=0)

    def _select(self, role: _Role) -> BoolArray:
        """Return an (atoms,) mask of those that have `role`."""
        return (self.roles & role.value).astype(bool)

    def _find_close_pairs(
        self, is_searched: BoolArray, radius: float
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return each `is_searched` atom with each coexisting atom within `radius` Å of it."""
        searched = self.occupied[is_searched[self.occupied]]
        query, found = find_close_pairs(self.model.xyz[searched], self.cells, radius)
        first, second = searched[query], self.occupied[found]
        is_kept = (first != second) & self.model.mask_compatible_altlocs(first, second)
        first, second = first[is_kept], second[is_kept]
        return first, second, self.measure_distances(first, second)

    def _count_links_per_residue_pair(self, pairs: IntArray, is_counted: BoolArray) -> IntArray:
        """Return (pairs,): the count of primary `is_counted` pairs in the same residues."""
        counted = pairs[is_counted & self.match.is_primary[pairs].all(axis=1)]
        counted = counted[np.unique(encode_pairs(counted), return_index=True)[1]]
        keys = np.sort(encode_pairs(self.residue[counted]))
        queries = encode_pairs(self.residue[pairs])
        return np.searchsorted(keys, queries, "right") - np.searchsorted(keys, queries)

    def _select_open_valences(self, links: IntArray) -> BoolArray:
        """Return (atoms,): those that have lost a heteroatom, and are in none of `links` instead.

        In a standard residue, only a leaving atom or an acyl group's counts: others are unmodelled.
        """
        match = self.match
        is_heteroatom = self.element[match.bonds[:, ::-1]] != CARBON
        bonded = np.concatenate([match.bonds[is_heteroatom], links.ravel()])
        expected = gather_atom_values(match, _count_bonded_heteroatoms, 0)
        is_open: BoolArray = np.bincount(bonded, minlength=len(expected)) < expected
        is_linkable = self._select(_Role.ACYL | _Role.PEPTIDE_END | _Role.NUCLEOTIDE_START)
        is_open &= is_linkable | ~self._select(_Role.STANDARD)
        return is_open

    def _select_heterogeneous_positions(self) -> BoolArray:
        """Return (residues,): amino acids and nucleotides that share a position with another."""
        model = self.model
        labels = model.chain_name, model.number, model.insertion, model.residue_type
        is_shared = np.logical_and.reduce([label[1:] == label[:-1] for label in labels])
        is_shared &= model.residue_type[1:] <= ComponentType.NUCLEOTIDE
        is_heterogeneous: BoolArray = np.append(is_shared, False) | np.append(False, is_shared)
        return is_heterogeneous

    def _average_bond_vectors(self, atoms: IntArray) -> FloatArray:
        """Return (atoms, 3): the mean vector from each of `atoms` to its component's neighbors."""
        xyz, bonds = self.model.xyz, self.match.bonds
        distinct, inverse = np.unique(atoms, return_inverse=True)
        row = np.full(len(xyz), -1)
        row[distinct] = np.arange(len(distinct))
        bond, end = np.nonzero(row.take(bonds) >= 0)
        source, target = bonds[bond, end], bonds[bond, 1 - end]
        sums, index = np.zeros((len(distinct), 3)), row[source]
        np.add.at(sums, index, xyz[target] - xyz[source])
        means: FloatArray = sums / np.maximum(np.bincount(index, minlength=len(sums)), 1)[:, None]
        return means[inverse]

    def _has_disulfide_geometry(self, first: IntArray, second: IntArray) -> BoolArray:
        """Whether neither sulfur is too close to the other's CB."""
        vector = self.model.xyz[second] - self.model.xyz[first]
        gaps = (
            self._average_bond_vectors(first) - vector,
            self._average_bond_vectors(second) + vector,
        )
        is_clear: BoolArray = (np.linalg.norm(gaps, axis=2) >= _MIN_SG_TO_CB_DISTANCE).all(axis=0)
        return is_clear

    def _is_in_tyrosine_plane(self, atom: IntArray, carbon: IntArray) -> BoolArray:
        """Whether `atom` lies in the direction of the hydrogen of a tyrosine's CE1 or CE2."""
        inward, vector = (
            self._average_bond_vectors(carbon),
            self.model.xyz[atom] - self.model.xyz[carbon],
        )
        lengths = np.linalg.norm(inward, axis=1) * np.linalg.norm(vector, axis=1)
        projection = -np.einsum("ij,ij->i", inward, vector)
        is_in_plane: BoolArray = projection > _MIN_RING_PLANE_COSINE * lengths
        return is_in_plane
