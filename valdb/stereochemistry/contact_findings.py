"""Findings on contacts: clashes within the model, clashes with symmetry copies, and flips."""

from collections.abc import Iterator

import numpy as np

from valdb.checks.records import SEVERITIES, Finding, Severity
from valdb.formats.component_types import IS_METAL
from valdb.stereochemistry.addresses import ModelAddresses
from valdb.stereochemistry.all_atom_measurements import AllAtomMeasurements
from valdb.stereochemistry.atom_types import RADIUS
from valdb.stereochemistry.attribution import NO_SOURCE
from valdb.stereochemistry.bond_graph import encode_pairs
from valdb.stereochemistry.clashes import Clashes
from valdb.stereochemistry.flips import Flips
from valdb.stereochemistry.metal_sites import SPECIAL_POSITION_DISTANCE
from valdb.structure.amino_acids import CB
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import OXYGEN, PHOSPHORUS, SULFUR
from valdb.structure.symmetry import SYMMETRY_CLASH_DISTANCE, must_coexist_in_crystal

# Overlaps in Å. Hydrogens are placed geometrically, so their overlaps are never errors.
OVERLAP_NOTE_THRESHOLD, OVERLAP_ERROR_THRESHOLD = 0.6, 1.0
# A water often stands in for an unmodelled conformer or ion, so it must be as near as a bond.
WATER_OVERLAP_ERROR_THRESHOLD = 1.5
SYMMETRY_OVERLAP_ERROR_THRESHOLD = 1.4
FLIP_WARNING_GAIN = 2.0
_MIN_METAL_CONTACT_DISTANCE = 1.6  # Å; a shorter contact is no metal bond
_MIN_SUPERIMPOSED_RESIDUES = 5  # to report a chain as superimposed on another
_MAX_LISTED_PAIRS = 30  # of residues, if the cell does not fit the model
# By ComponentType: other things being equal, a clash is at the residue with the higher value.
_PRECEDENCE_BY_TYPE = np.array([0, 1, 2, 2, 3, 4])


def iter_clash_findings(
    clashes: Clashes, addresses: ModelAddresses, source_residues: IntArray, rotamers: FloatArray
) -> Iterator[tuple[int, Finding]]:
    """Yield one finding per clashing residue pair or superimposed chain, with its source residue.

    `source_residues` gives, for each atom of the model, the position of the amino acid whose
    distortion explains its clashes, or NO_SOURCE. `rotamers` has each amino acid's rotamer
    percentile. A message names the heavy atoms that overlap most, and hydrogens only if none do.
    Two overlapping waters give a `water` finding, since wwPDB does not list them as a clash.
    """
    model = addresses.model
    residues = model.residue_index[clashes.atoms]
    is_heavy = clashes.hydrogens.sum(axis=1) == 0
    is_note = ~is_heavy & (clashes.overlap < OVERLAP_NOTE_THRESHOLD)
    is_source = source_residues[clashes.atoms] != NO_SOURCE
    is_reversed = _mask_second_causes(clashes.atoms, addresses, is_source, is_note, rotamers)
    atoms = np.where(is_reversed[:, None], clashes.atoms[:, ::-1], clashes.atoms)
    hydrogens = np.where(is_reversed[:, None], clashes.hydrogens[:, ::-1], clashes.hydrogens)
    is_water = model.residue_type[residues] == ComponentType.WATER
    limit = np.where(is_water.any(axis=1), WATER_OVERLAP_ERROR_THRESHOLD, OVERLAP_ERROR_THRESHOLD)
    is_error = is_heavy & (clashes.overlap >= limit) & ~is_water.all(axis=1)
    # An expanded assembly repeats an ion on its symmetry axis, under the same name and number.
    is_ion = model.residue_type[residues] == ComponentType.METAL
    numbers, names = model.number[residues], model.residue_name[residues]
    is_error &= ~(is_ion & (numbers == numbers[:, ::-1]) & (names == names[:, ::-1])).all(axis=1)
    kinds = np.where(is_water.all(axis=1), "water", "clash")
    is_covered = np.zeros(len(atoms), bool)
    is_certain = model.mask_coexisting_pairs(atoms)
    for finding, is_between in _find_superimposed_chains(addresses, atoms, is_error, is_certain):
        is_covered |= is_between
        yield NO_SOURCE, finding
    level = 1 - (is_error & is_certain) + is_note
    keys = atoms[:, 1], atoms[:, 0], -clashes.overlap, ~is_heavy, level
    worst = _select_worst_per_residue_pair(residues, keys)
    worst = worst[~is_covered[worst]]
    columns = atoms, hydrogens, clashes.overlap, level, source_residues[atoms[:, 0]], kinds
    for (a, b), (hydrogen_a, hydrogen_b), overlap, severity_index, source, kind in zip(
        *(column[worst].tolist() for column in columns), strict=True
    ):
        message = (
            f"{addresses.format_atom(a, hydrogen_a)} of {addresses.format_residue(a)} overlaps "
            f"{addresses.format_atom(b, hydrogen_b)} of {addresses.format_residue(b, a)} "
            f"by {overlap:.2f} Å"
        )
        severity = SEVERITIES[severity_index]
        yield source, addresses.build_finding(kind, severity, a, message, overlap, b)


def _mask_second_causes(
    atoms: IntArray,
    addresses: ModelAddresses,
    is_source: BoolArray,
    is_note: BoolArray,
    rotamers: FloatArray,
) -> BoolArray:
    """Return whether the second of each pair of clashing `atoms` is the likelier cause.

    The first criterion that differs decides. None depends on the order of the chains.
    """
    model, structure = addresses.model, addresses.structure
    residues = model.residue_index[atoms]
    percentiles = np.full(len(model), np.inf)  # a backbone atom is less likely to be misplaced
    percentiles[structure.model_atoms] = np.where(
        structure.atom_slot > CB, np.nan_to_num(rotamers, nan=1)[structure.atom_residue], np.inf
    )
    is_unexplained = ~is_source.any(axis=1)
    criteria = (
        is_source,
        _count_partners(residues[is_unexplained & ~is_note], len(model.residue_type))[residues],
        _PRECEDENCE_BY_TYPE[model.residue_type[residues]],
        _count_partners(residues[is_unexplained], len(model.residue_type))[residues],
        -percentiles[atoms].round(6),
    )
    is_second: BoolArray = np.select(
        [values[:, 0] != values[:, 1] for values in criteria],
        [values[:, 0] < values[:, 1] for values in criteria],
        np.greater(*model.chain_name[residues].T),
    )
    return is_second


def _count_partners(pairs: IntArray, residue_count: int) -> IntArray:
    """Return the number of distinct `pairs` of residues in which each residue occurs."""
    distinct = pairs[np.unique(encode_pairs(pairs), return_index=True)[1]]
    return np.bincount(distinct.ravel(), minlength=residue_count)


def iter_symmetry_findings(
    measurements: AllAtomMeasurements, addresses: ModelAddresses
) -> Iterator[Finding]:
    """Yield one finding per pair of residues that clash across a crystal contact.

    Metals at a bond's distance, bonds between copies, atoms on special positions and partly
    occupied atoms that need not coexist are no clashes.
    """
    contacts, model = measurements.symmetry, addresses.model
    if measurements.cell_error:
        message = f"{measurements.cell_error}: check the cell and the space group"
        yield Finding("symmetry clash", "warning", None, None, message, 1.0)
    if contacts is None:
        return
    if contacts.cell_factor is None:
        message = (
            "many residues overlap symmetry copies: the model is not one asymmetric unit in the "
            "frame of its cell. Check the cell, the space group and the origin"
        )
        yield Finding("symmetry clash", "warning", None, None, message, 1.0)
    elif contacts.cell_factor > 1:
        message = (
            "the cell is too small: many residues overlap symmetry copies, but would not with "
            f"edges up to {contacts.cell_factor - 1:.0%} longer"
        )
        yield Finding("symmetry clash", "error", None, None, message, contacts.cell_factor)
    rows = np.flatnonzero(contacts.distance < SYMMETRY_CLASH_DISTANCE)
    if not len(rows):
        return
    atoms = np.column_stack([contacts.atom[rows], contacts.mate[rows]])
    distance, types = contacts.distance[rows], measurements.graph.match.types
    residues, elements = model.residue_index[atoms], np.sort(types.element[atoms], axis=1)
    is_disulfide = (elements == SULFUR).all(axis=1) & (distance > 1.8)
    is_ester = (elements == (OXYGEN, PHOSPHORUS)).all(axis=1) & (distance > 1.4)
    is_special = (atoms[:, 0] == atoms[:, 1]) & (distance < SPECIAL_POSITION_DISTANCE)
    is_bonded = np.isin(residues, residues[is_disulfide | is_ester]).all(axis=1)
    is_exempt = (distance > _MIN_METAL_CONTACT_DISTANCE)[:, None] | np.isin(
        atoms, atoms[is_special]
    )
    is_exempt &= IS_METAL[types.element[atoms]]
    is_clash = must_coexist_in_crystal(model, atoms) & ~is_exempt.any(axis=1)
    is_clash &= ~((is_bonded & (contacts.cell_factor == 1)) | is_special)
    overlap = RADIUS[types.heavy_sphere[atoms]].sum(axis=1) - distance
    residue_types = model.residue_type[residues]
    # A ligand on a symmetry axis overlaps its own image.
    is_on_axis = (residues[:, 0] == residues[:, 1]) & (
        residue_types[:, 0] > ComponentType.NUCLEOTIDE
    )
    is_error = (overlap >= SYMMETRY_OVERLAP_ERROR_THRESHOLD) & ~is_on_axis
    is_error &= (residue_types != ComponentType.WATER).all(axis=1)
    is_error &= (model.altloc[atoms] == b"").any(axis=1) & (contacts.cell_factor is not None)
    precedence = np.diff(_PRECEDENCE_BY_TYPE[residue_types])[:, 0]
    kept = np.flatnonzero(is_clash)
    keys = atoms[kept, 0], precedence[kept], distance[kept].round(3), ~is_error[kept]
    worst = kept[_select_worst_per_residue_pair(residues[kept], keys)]
    if contacts.cell_factor is None and len(worst) > _MAX_LISTED_PAIRS:
        return
    if contacts.cell_factor != 1:
        worst = worst[np.lexsort((distance[worst], ~is_error[worst]))[:_MAX_LISTED_PAIRS]]
    for index in worst.tolist():
        a, b = atoms[index].tolist()
        message = (
            f"{addresses.format_atom(a)} of {addresses.format_residue(a)} is "
            f"{distance[index]:.2f} Å from {addresses.format_atom(b)} of "
            f"{addresses.format_residue(b, a)} at {contacts.format_operation(rows[index])}"
        )
        severity: Severity = "error" if is_error[index] else "warning"
        yield addresses.build_finding(
            "symmetry clash", severity, a, message, overlap.item(index), b
        )


def iter_flip_findings(flips: Flips, addresses: ModelAddresses) -> Iterator[Finding]:
    """Yield a note per side chain that fits better flipped, or a warning if by a wide margin."""
    for (atom, other), gain in zip(flips.atoms.tolist(), flips.gain.tolist(), strict=True):
        message = (
            f"{addresses.format_residue(atom)} has better hydrogen bonds and contacts if flipped: "
            f"rotate it by 180° to exchange {addresses.format_atom(atom)} and "
            f"{addresses.format_atom(other)}"
        )
        severity: Severity = "warning" if gain >= FLIP_WARNING_GAIN else "note"
        yield addresses.build_finding("flip", severity, atom, message, round(gain, 4))


def _select_worst_per_residue_pair(
    residues: IntArray, keys: tuple[IntArray | FloatArray | BoolArray, ...]
) -> IntArray:
    """Return, for each pair among `residues`, the row that sorts first by `keys` in `lexsort`."""
    pair = encode_pairs(residues)
    order = np.lexsort((*keys, pair))
    worst: IntArray = order[np.unique(pair[order], return_index=True)[1]]
    return worst


def _find_superimposed_chains(
    addresses: ModelAddresses, atoms: IntArray, is_severe: BoolArray, is_certain: BoolArray
) -> Iterator[tuple[Finding, BoolArray]]:
    """Yield a finding for each chain of which over half of the CA atoms overlap another chain.

    Each comes with a mask of the clashes between the two. If the relation is mutual, the finding
    is at the chain whose name sorts last.
    """
    structure, model = addresses.structure, addresses.model
    positions = structure.model_positions[model.residue_index[atoms]]
    is_ca = (model.atom_name[atoms] == b"CA") & (is_severe & (positions >= 0).all(axis=1))[:, None]
    if is_ca.sum() < _MIN_SUPERIMPOSED_RESIDUES:
        return
    chains = np.append(structure.chain, -1)[positions]
    position, other_chain = np.unique([positions[is_ca], chains[:, ::-1][is_ca]], axis=1)
    pairs, counts = np.unique([structure.chain[position], other_chain], axis=1, return_counts=True)
    is_superimposed = counts >= _MIN_SUPERIMPOSED_RESIDUES
    is_superimposed &= 2 * counts > np.bincount(structure.chain)[pairs[0]]
    chain_pairs = set(zip(*pairs[:, is_superimposed].tolist(), strict=True))
    names = structure.chain_names
    for chain, other in sorted(chain_pairs):
        if names[chain] > names[other] or (other, chain) not in chain_pairs:
            is_between = (np.sort(chains, axis=1) == sorted((chain, other))).all(axis=1)
            first, last = np.flatnonzero(structure.chain == chain)[[0, -1]].tolist()
            message = f"superimposed on chain {names[other]}: remove or move one of the two"
            severity: Severity = "error" if is_certain[is_between].any() else "warning"
            yield Finding("clash", severity, first, last, message, last - first + 1), is_between
