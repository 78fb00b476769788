"""Fixes that fit the density better and do not clash: rotamers, peptide and side-chain flips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from valdb.checks.check_input import CheckInput, CheckSettings
from valdb.density.conformers import Obstacles, RelativeDensity, rotate_torsions
from valdb.density.fit import DensityFit, Suggestion
from valdb.density.rotamer_search import Conformers, RotamerSearch
from valdb.formats.component_dictionary import load_component
from valdb.stereochemistry.bond_graph import BondGraph, build_bond_graph
from valdb.stereochemistry.contact_findings import FLIP_WARNING_GAIN
from valdb.stereochemistry.flips import find_flips
from valdb.stereochemistry.hydrogens import add_hydrogens
from valdb.stereochemistry.templates import match_templates
from valdb.stereochemistry.topology import D_AMINO_ACIDS, has_known_bonds, mask_modified_residues
from valdb.stereochemistry.torsions import (
    NO_CLASS,
    ROTAMER_CLASSES,
    classify_peptides,
    compute_side_chain_torsions,
)
from valdb.structure.amino_acids import ATOM_NAMES, CA, GAMMA, HAS_ATOM, PRO, C, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.geometry import CHI_COUNT, compute_chi_angles
from valdb.structure.neighbors import build_cell_list, find_close_pairs
from valdb.structure.structure import Structure, get_slot_coordinates

MAX_ROTAMER_RESOLUTION, MAX_PEPTIDE_RESOLUTION = 4.0, 2.8  # Å
_MAX_CONCLUSIVE_RESOLUTION = 3.3  # Å; near 4 Å, density picks the right χ1 well for 60 to 80%


class _RotamerLimits(NamedTuple):
    """What another rotamer must exceed. Densities are relative to the nearby backbone's."""

    objective_gain: float
    density_gain: float
    density: float


# The difference map adds to both the signal and the noise of reflections.
_MAP_LIMITS, _REFLECTION_LIMITS = _RotamerLimits(0.2, 0.1, 0.1), _RotamerLimits(0.3, 0.1, 0.2)
_MIN_OXYGEN_GAIN, _MIN_OXYGEN_DENSITY = 0.5, 0.6
_MAX_FLIP_LOSS, _MIN_FLIP_DENSITY = 0.1, 0.3
_MAX_OVERLAP = 0.2  # Å, summed over a conformer's contacts
_MIN_FIX_DISTANCE = 2.5  # Å between the atoms of two fixes
_PEPTIDE_ROTATIONS = np.arange(120.0, 241.0, 15.0)  # degrees about the CA–CA axis
_BATCH_SIZE = 500  # residues; bounds the memory of their trial conformers


def suggest_fixes(
    check_input: CheckInput, settings: CheckSettings, fit: DensityFit
) -> list[Suggestion]:
    """Return at most one fix per side chain and one per peptide, in order of position.

    Residues with alternate conformers and covalently linked side chains get none.
    """
    structure = check_input.structure
    if fit.resolution > MAX_ROTAMER_RESOLUTION or not len(structure):
        return []
    graph = build_bond_graph(
        match_templates(
            structure.atomic_model,
            lambda name: settings.restraints.get(name) or load_component(name),
        )
    )
    density, obstacles = RelativeDensity(structure, fit), Obstacles(structure, graph)
    is_d_amino_acid = mask_modified_residues(structure, D_AMINO_ACIDS)
    torsions = compute_side_chain_torsions(structure, is_d_amino_acid)
    search = RotamerSearch(structure, torsions, settings.contours, density, obstacles)
    is_movable = (torsions.torsion_class != NO_CLASS) & ~is_d_amino_acid
    is_movable &= _mask_free_side_chains(structure, graph)

    limits = _MAP_LIMITS if fit.difference_grid is None else _REFLECTION_LIMITS
    rotamers = [
        fix._replace(is_tentative=fit.resolution > _MAX_CONCLUSIVE_RESOLUTION)
        for fix in _suggest_rotamers(structure, search, np.flatnonzero(is_movable), limits)
    ]
    is_movable[[fix.position for fix in rotamers]] = False
    fixes = [*rotamers, *_suggest_side_chain_flips(structure, graph, search, is_movable)]
    if fit.resolution <= MAX_PEPTIDE_RESOLUTION:
        fixes += _suggest_peptide_flips(structure, density, obstacles)
    return sorted(_drop_competing_fixes(fixes), key=lambda fix: fix.position)


def _mask_free_side_chains(structure: Structure, graph: BondGraph) -> BoolArray:
    """Return a mask of the complete side chains with one conformer, and no ring or link."""
    is_linked = np.isin(structure.model_atom_index[:, GAMMA:], graph.links).any(axis=1)
    is_fixed = is_linked | structure.has_alternates | (structure.residue_type == PRO)
    is_free: BoolArray = ~(is_fixed | structure.missing_atoms[:, GAMMA:].any(axis=1))
    return is_free


def _suggest_rotamers(
    structure: Structure, search: RotamerSearch, positions: IntArray, limits: _RotamerLimits
) -> Iterator[Suggestion]:
    modelled_chi = compute_chi_angles(structure)
    for batch in np.split(positions, range(_BATCH_SIZE, len(positions), _BATCH_SIZE)):
        current = search.evaluate(batch, modelled_chi[batch])
        current = current.select(current.objective < 1 - limits.objective_gain)
        best = search.find_alternatives(current, limits.objective_gain / 2)
        current = current.select(np.searchsorted(current.position, best.position))
        is_better = _mask_better_rotamers(current, best, limits)
        current_density, best_density = current.density, best.density
        for row in np.flatnonzero(is_better).tolist():
            before, after = current_density[row], best_density[row]
            chi = best.chi[row][np.isfinite(best.chi[row])]
            angles = ", ".join(f"χ{index} {angle:z.0f}°" for index, angle in enumerate(chi, 1))
            text = f"change the rotamer to {angles}".replace("-", "−")
            text += _describe_gain("the side chain", before, after, best.water_overlap[row])
            yield _build_side_chain_fix(
                structure, best, row, text, after - before, tuple(chi.tolist())
            )


def _mask_better_rotamers(
    current: Conformers, best: Conformers, limits: _RotamerLimits
) -> BoolArray:
    is_better: BoolArray = (
        (best.objective - current.objective > limits.objective_gain)
        & (best.density - current.density > limits.density_gain)
        & (best.density > limits.density)
        & (best.overlap < _MAX_OVERLAP)
        & (best.percentile > ROTAMER_CLASSES[0].outlier_fraction)
    )
    return is_better


def _suggest_side_chain_flips(
    structure: Structure, graph: BondGraph, search: RotamerSearch, is_movable: BoolArray
) -> Iterator[Suggestion]:
    """Yield the ASN, GLN and HIS flips that contacts clearly favor, if the density allows them."""
    flips = find_flips(graph, add_hydrogens(graph))
    positions = structure.model_positions[structure.atomic_model.residue_index[flips.atoms[:, 0]]]
    is_selected = (flips.gain >= FLIP_WARNING_GAIN) & (positions >= 0) & is_movable[positions]
    positions, contact_gains = positions[is_selected], flips.gain[is_selected]
    chi = compute_chi_angles(structure)[positions]
    current = search.evaluate(positions, chi)
    chi[np.arange(len(chi)), CHI_COUNT[structure.residue_type[positions]] - 1] += 180
    flipped = search.evaluate(positions, chi)
    gains = flipped.density - current.density
    is_allowed = (gains > -_MAX_FLIP_LOSS) & (flipped.density > _MIN_FLIP_DENSITY)
    for row in np.flatnonzero(is_allowed & (flipped.overlap < _MAX_OVERLAP)).tolist():
        text = (
            f"flip the end group by 180°: its contact score rises by {contact_gains[row]:.1f}"
            f", and its density changes by {gains[row]:+z.2f} of the backbone's"
        )
        yield _build_side_chain_fix(structure, flipped, row, text, max(gains[row], 0))


def _build_side_chain_fix(
    structure: Structure,
    conformers: Conformers,
    row: int,
    text: str,
    gain: float,
    chi: tuple[float, ...] = (),
) -> Suggestion:
    position = int(conformers.position[row])
    has_atom = HAS_ATOM[structure.residue_type[position], GAMMA:]
    names = tuple(ATOM_NAMES[structure.residue_type[position], GAMMA:][has_atom].tolist())
    return Suggestion(position, False, text, float(gain), names, conformers.xyz[row, has_atom], chi)


def _suggest_peptide_flips(
    structure: Structure, density: RelativeDensity, obstacles: Obstacles
) -> Iterator[Suggestion]:
    """Yield the trans peptides whose O finds its density when they rotate about the CA–CA axis."""
    is_plain = has_known_bonds(structure) & ~structure.has_alternates
    is_next_free = is_plain & ~classify_peptides(structure).is_cis & (structure.residue_type != PRO)
    positions = np.flatnonzero(structure.bonded_to_next & is_plain & np.roll(is_next_free, -1))
    xyz = get_slot_coordinates(structure)
    before = density.evaluate(positions, xyz[positions, O, None])[:, 0]
    is_weak = before < 1 - _MIN_OXYGEN_GAIN
    positions, before = positions[is_weak], before[is_weak]

    residue, degrees = np.indices((len(positions), len(_PEPTIDE_ROTATIONS))).reshape(2, -1)
    first = positions[residue]
    plane = np.hstack([xyz[:, [CA]], np.roll(xyz[:, [CA]], -1, axis=0), xyz[:, [C, O]]])[first]
    paths = np.tile([0, 0, 1, 2], (len(plane), 1))
    carbonyl = rotate_torsions(plane, paths, _PEPTIDE_ROTATIONS[degrees, None])[:, 2:4]
    oxygen = carbonyl[:, 1:]
    overlaps = obstacles.measure_overlaps(first, first + 1, oxygen, np.ones((len(oxygen), 1), bool))
    after = np.nan_to_num(density.evaluate(first, oxygen)[:, 0]) * (
        overlaps.solute[:, 0] < _MAX_OVERLAP
    )
    rotation_count = len(_PEPTIDE_ROTATIONS)
    best = after.reshape(-1, rotation_count).argmax(axis=1) + np.arange(
        0, len(after), rotation_count
    )
    gains = after[best] - before
    for row in best[(gains > _MIN_OXYGEN_GAIN) & (after[best] > _MIN_OXYGEN_DENSITY)].tolist():
        text = "flip the peptide to the next residue"
        text += _describe_gain("its O", before[residue[row]], after[row], overlaps.water[row, 0])
        gain = float(gains[residue[row]])
        yield Suggestion(int(first[row]), True, text, gain, ("C", "O"), carbonyl[row])


def _describe_gain(subject: str, before: float, after: float, water_overlap: float) -> str:
    water = ", and remove the water there" if water_overlap > _MAX_OVERLAP else ""
    return (
        f"{water}: the density at {subject} rises from {max(before, 0):.0%} to {after:.0%} "
        "of the backbone's"
    )


def _drop_competing_fixes(fixes: list[Suggestion]) -> list[Suggestion]:
    """Of two `fixes` of different residues that claim one space, keep the larger gain."""
    if not fixes:
        return fixes
    fixes = sorted(fixes, key=lambda fix: -fix.gain)
    xyz: FloatArray = np.vstack([fix.xyz for fix in fixes])
    rank = np.repeat(np.arange(len(fixes)), [len(fix.xyz) for fix in fixes])
    atom, other = find_close_pairs(xyz, build_cell_list(xyz, _MIN_FIX_DISTANCE), _MIN_FIX_DISTANCE)
    positions = np.array([fix.position for fix in fixes])[rank]
    is_beaten = (rank[other] < rank[atom]) & (positions[other] != positions[atom])
    dropped = set(rank[atom[is_beaten]].tolist())
    return [fix for index, fix in enumerate(fixes) if index not in dropped]
