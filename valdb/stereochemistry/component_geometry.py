"""Bonds, angles, chirality, planarity and missing atoms of residues, against their restraints."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from valdb.formats.component_types import IS_METAL, STANDARD_RESIDUES
from valdb.stereochemistry.bond_graph import MIN_OCCUPANCY, BondGraph, sum_covalent_radii
from valdb.stereochemistry.ideal_restraints import (
    BOND_SIGMA,
    MIN_CHIRAL_VOLUME,
    measure_angles,
    measure_chiral_volumes,
    measure_lengths,
    measure_plane_rms,
)
from valdb.stereochemistry.nucleotide_restraints import STANDARD_NUCLEOTIDES
from valdb.stereochemistry.templates import NO_TEMPLATE
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import ChemicalComponent, Restraints, Targets

COVALENT_KINDS = ("bond length", "bond angle")

OUTLIER_Z_SCORE = 5.0
OUTLIER_PLANE_RMS = 0.1  # Å
# Å. The maximum is at least _METAL_BOND_TOLERANCE above the sum of the covalent radii.
_MIN_METAL_BOND_LENGTH, _MAX_METAL_BOND_LENGTH, _METAL_BOND_TOLERANCE = 1.5, 3.0, 0.5
# The amide bond of a terminal cap replaces a hydrogen, and leaves the cap's geometry unchanged.
_TERMINAL_CAPS = ("ACE", "FOR", "NME")


class Deviation(NamedTuple):
    """One restraint that one conformer violates."""

    kind: str  # "bond length", "bond angle", "chirality" or "planarity"
    residue: int
    atoms: tuple[int, ...]  # indices into the model; a chiral center comes first
    value: float  # Å, degrees, a chiral volume in Å³, or a plane's RMS in Å
    ideal: float = 0.0
    z_score: float = 0.0


@dataclass(frozen=True, eq=False)
class ComponentGeometry:
    """Arrays are (residues,) of the `AtomicModel`, with NaN where nothing was measured."""

    bond_rmsz: FloatArray
    angle_rmsz: FloatArray
    nucleotide_sums: FloatArray  # of standard nucleotides: `sum_squared_deviations` for each kind
    deviations: list[Deviation]
    missing_atoms: dict[int, list[str]]  # by residue: absent in every conformer, and not leaving


class _Conformers(NamedTuple):
    """The residues of one component, with one row for each conformer."""

    residue: IntArray  # (rows,)
    atoms: IntArray  # (rows, component atoms) index into the model, or -1
    is_altered: BoolArray  # (rows, component atoms) a link has changed the atom's bonding


def measure_components(
    graph: BondGraph,
    is_selected: BoolArray,
    is_minor: BoolArray,
    get_restraints: Callable[[ChemicalComponent], Restraints],
) -> ComponentGeometry:
    """Measure the residues in the mask `is_selected` that have a dictionary entry.

    An atom that is linked in place of a leaving atom stands in for it at a chiral center, which
    checks a sugar's anomer. Restraints at an atom that has gained a bond do not apply.

    `is_minor` is an (atoms,) mask of amino acids' minor conformers. A residue outside
    `is_selected` gets only the deviations that involve such an atom, and no missing atoms.
    """
    model = graph.match.model
    has_minor = np.bincount(model.residue_index[is_minor], minlength=len(is_selected)) > 0
    xyz = np.vstack([model.xyz, np.full(3, np.nan)])
    xyz[:-1][model.effective_occupancy < np.float32(MIN_OCCUPANCY)] = np.nan
    sums = np.zeros((2, 2, len(is_selected)))  # of squared z-scores, and their counts
    nucleotide_sums = np.zeros((2, 2))
    deviations: list[Deviation] = []
    missing_atoms: dict[int, list[str]] = {}
    for component, conformers in _group_conformers(graph, is_selected | has_minor):
        restraints = get_restraints(component)
        if component.name in _TERMINAL_CAPS:
            conformers.is_altered[:] = False
        elif component.name in STANDARD_RESIDUES:  # a peptide bond or a disulfide alters nothing
            conformers.is_altered[~is_selected[conformers.residue]] = False
        for index, (kind, targets, measure) in enumerate(
            zip(
                COVALENT_KINDS,
                (restraints.bonds, restraints.angles),
                (measure_lengths, measure_angles),
                strict=True,
            )
        ):
            atoms = conformers.atoms[:, targets.atoms]
            values = measure(xyz.take(atoms, axis=0))
            centers = targets.atoms[:, 1:2] if index else targets.atoms
            values[conformers.is_altered[:, centers].any(axis=2)] = np.nan
            z_scores = (values - targets.value) / targets.sigma
            is_measured = np.isfinite(z_scores)
            np.add.at(sums[index, 0], conformers.residue, (z_scores**2).sum(1, where=is_measured))
            np.add.at(sums[index, 1], conformers.residue, is_measured.sum(axis=1))
            if component.name in STANDARD_NUCLEOTIDES:
                is_polymer = model.residue_type[conformers.residue] == ComponentType.NUCLEOTIDE
                nucleotide_sums[index] += sum_squared_deviations(values[is_polymer], targets)
            deviations += list_deviations(kind, conformers.residue, atoms, values, targets)
        if len(restraints.chiral_centers):
            deviations += _check_chirality(graph, component, restraints, conformers, xyz)
        deviations += _check_planes(restraints, conformers, xyz)
        deviations += _check_metal_bonds(component, conformers, xyz)
        selected = _Conformers._make(
            column[is_selected[conformers.residue]] for column in conformers
        )
        if (selected.atoms[:, ~component.is_leaving] < 0).any():
            missing_atoms |= _find_missing_atoms(graph, component, selected)
    deviations = [
        deviation
        for deviation in dict.fromkeys(deviations)
        if is_selected[deviation.residue] or is_minor[list(deviation.atoms)].any()
    ]
    bond_rmsz, angle_rmsz = np.sqrt(sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan))
    return ComponentGeometry(bond_rmsz, angle_rmsz, nucleotide_sums, deviations, missing_atoms)


def sum_squared_deviations(values: FloatArray, targets: Targets) -> tuple[float, int]:
    """Return the sum and the count of the finite squared deviations of `values` from `targets`."""
    squares = (values - targets.value) ** 2
    return float(np.nansum(squares)), int(np.isfinite(squares).sum())


def list_deviations(
    kind: str, residue: IntArray, atoms: IntArray, values: FloatArray, targets: Targets
) -> Iterator[Deviation]:
    """Yield the outliers among `values`, (rows, targets), by each row's `residue` and `atoms`."""
    z_scores = (values - targets.value) / targets.sigma
    for row, column in np.argwhere(np.abs(z_scores) > OUTLIER_Z_SCORE).tolist():
        yield Deviation(
            kind,
            residue.item(row),
            tuple(atoms[row, column].tolist()),
            values.item(row, column),
            targets.value.item(column),
            z_scores.item(row, column),
        )


def _group_conformers(
    graph: BondGraph, is_selected: BoolArray
) -> Iterator[tuple[ChemicalComponent, _Conformers]]:
    """Yield the conformers of each component. An atom without finite coordinates is absent."""
    match, model = graph.match, graph.match.model
    atoms = np.flatnonzero(is_selected[model.residue_index] & (match.template_atom != NO_TEMPLATE))
    if not len(atoms):
        return
    component_index = match.component_index[model.residue_index[atoms]]
    order = np.argsort(component_index, kind="stable")
    indices, starts = np.unique(component_index[order], return_index=True)
    # Each conformer of a linked atom has its own link, and so has a shared atom.
    altloc = model.altloc.view(np.uint8)
    ends = np.vstack([graph.links, graph.links[:, ::-1], match.bonds, match.bonds[:, ::-1]])
    counts = (altloc[ends[:, 0]] != 0) | match.is_primary[ends[:, 1]]
    degree = np.bincount(ends[counts, 0], minlength=len(model))
    is_altered = np.append(degree > match.types.degree, False)
    for index, members in zip(indices, np.split(atoms[order], starts[1:]), strict=False):
        component = match.components[index]
        residues, row = np.unique(model.residue_index[members], return_inverse=True)
        is_labeled, column = altloc[members] != 0, match.template_atom[members]
        shared = np.full((len(residues), len(component)), -1)
        located = np.where(np.isfinite(model.xyz[members]).all(axis=1), members, -1)
        shared[row[~is_labeled], column[~is_labeled]] = located[~is_labeled]
        if not is_labeled.any():
            yield component, _Conformers(residues, shared, is_altered[shared])
            continue
        keys, key_row = np.unique((row << 8 | altloc[members])[is_labeled], return_inverse=True)
        labeled = shared[keys >> 8]
        labeled[key_row, column[is_labeled]] = located[is_labeled]
        unlabeled = np.setdiff1d(np.arange(len(residues)), keys >> 8)
        table = np.vstack([shared[unlabeled], labeled])
        yield (
            component,
            _Conformers(residues[np.append(unlabeled, keys >> 8)], table, is_altered[table]),
        )


def _check_chirality(
    graph: BondGraph,
    component: ChemicalComponent,
    restraints: Restraints,
    conformers: _Conformers,
    xyz: FloatArray,
) -> Iterator[Deviation]:
    centers = restraints.chiral_centers
    atoms = conformers.atoms[:, centers]
    is_replaceable = (atoms < 0) & component.is_leaving[centers] & (atoms[..., :1] >= 0)
    for row, center, position in np.argwhere(is_replaceable).tolist():
        atoms[row, center, position] = _find_linked_atom(graph, atoms[row, center, 0])
    volumes = measure_chiral_volumes(xyz.take(atoms, axis=0))
    is_outlier = (volumes < MIN_CHIRAL_VOLUME) & ~conformers.is_altered[:, centers[:, 0]]
    for row, center in np.argwhere(is_outlier).tolist():
        location = conformers.residue.item(row), tuple(atoms[row, center].tolist())
        yield Deviation("chirality", *location, volumes.item(row, center))


def _find_linked_atom(graph: BondGraph, atom: int) -> int:
    """Return an atom of another residue that is bonded to `atom`, or -1."""
    residue = graph.match.model.residue_index
    neighbors = graph.neighbors[graph.neighbor_start[atom] : graph.neighbor_start[atom + 1]]
    return next((int(other) for other in neighbors if residue[other] != residue[atom]), -1)


def _check_planes(
    restraints: Restraints, conformers: _Conformers, xyz: FloatArray
) -> Iterator[Deviation]:
    for size in set(map(len, restraints.planes)):
        planes = np.array([plane for plane in restraints.planes if len(plane) == size])
        atoms = conformers.atoms[:, planes]
        rms = measure_plane_rms(xyz.take(atoms, axis=0))
        is_outlier = (rms > OUTLIER_PLANE_RMS) & ~conformers.is_altered[:, planes].any(axis=2)
        for row, plane in np.argwhere(is_outlier).tolist():
            location = conformers.residue.item(row), tuple(atoms[row, plane].tolist())
            yield Deviation("planarity", *location, rms.item(row, plane))


@lru_cache(4096)
def _list_metal_bonds(component: ChemicalComponent) -> tuple[IntArray, FloatArray]:
    """Return the unrestrained bonds to metals in `component`, and their sums of covalent radii."""
    bonds = component.bonds[IS_METAL[component.element[component.bonds]].any(axis=1)]
    if component.restraints:
        restrained = set(map(frozenset, component.restraints.bonds.atoms.tolist()))
        bonds = np.compress(
            [frozenset(bond) not in restrained for bond in bonds.tolist()], bonds, 0
        )
    return bonds, sum_covalent_radii(component.element[bonds])


def _check_metal_bonds(
    component: ChemicalComponent, conformers: _Conformers, xyz: FloatArray
) -> Iterator[Deviation]:
    """Yield the bonds of `component` to its own metals whose length no metal bond can have."""
    bonds, ideal = _list_metal_bonds(component)
    if not len(bonds):
        return
    atoms = conformers.atoms[:, bonds]
    lengths = measure_lengths(xyz.take(atoms, axis=0))
    maximum = np.maximum(_MAX_METAL_BOND_LENGTH, ideal + _METAL_BOND_TOLERANCE)
    lengths[(lengths >= _MIN_METAL_BOND_LENGTH) & (lengths <= maximum)] = np.nan
    targets = Targets(bonds, ideal, np.full(len(bonds), BOND_SIGMA))
    yield from list_deviations("bond length", conformers.residue, atoms, lengths, targets)


def _find_missing_atoms(
    graph: BondGraph, component: ChemicalComponent, conformers: _Conformers
) -> dict[int, list[str]]:
    """Return the absent atoms' names by residue, except leaving atoms and those a link replaces."""
    residues, row = np.unique(conformers.residue, return_inverse=True)
    atoms = np.full((len(residues), len(component)), -1)
    np.maximum.at(atoms, row, conformers.atoms)
    missing: dict[int, list[str]] = {}
    for index, atom in np.argwhere((atoms < 0) & ~component.is_leaving).tolist():
        bonded = [atoms[index, other] for other in component.neighbors[atom]]
        if not (len(bonded) == 1 and bonded[0] >= 0 and _find_linked_atom(graph, bonded[0]) >= 0):
            missing.setdefault(residues.item(index), []).append(component.atom_names[atom])
    return missing
