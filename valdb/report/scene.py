"""The atoms and membrane planes that the 3D view draws, in a form that compresses well."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import gemmi
import numpy as np
from scipy.spatial import KDTree

from valdb.checks.records import SEVERITIES, ResidueId, TableRows
from valdb.membrane import BilayerPlacement
from valdb.membrane.bilayer import INTERFACE_HALF_WIDTH, get_residue_coordinates
from valdb.report.density_blocks import build_density_blocks
from valdb.report.finding_atoms import AtomLocator, FindingSite, list_finding_sites
from valdb.report.model import Bilayer, Report
from valdb.report.ramachandran_plot import build_ramachandran_plot
from valdb.report.subject import Subject
from valdb.structure.amino_acids import CA
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import AtomicModel, ComponentType
from valdb.structure.neighbors import CoincidentAtomsError
from valdb.structure.secondary_structure import assign_secondary_structure
from valdb.structure.structure import Structure
from valdb.structure.symmetry import find_crystal_symmetry

MAX_SCENE_ATOMS = 500_000  # about 3 MB of a report; beyond, only traces, errors and anomalies
STEPS_PER_ANGSTROM = 50

_COORDINATION_DISTANCE = 3.2  # Å; a water this close to a metal or to a reported water is drawn
_PLANE_MARGIN_ANGSTROMS = 8.0  # Å beyond the protein
_Z_UP_ROTATION = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # on screen, y points up


class _Variant(NamedTuple):
    """An alternate conformer or a symmetry copy of a residue, which a finding refers to."""

    site: FindingSite
    atoms: IntArray
    xyz: FloatArray
    contact: FindingSite | None = None
    """The residue that a symmetry copy clashes with."""


def build_scene(subject: Subject) -> dict[str, Any]:
    """Return the entry page's data that need the coordinates: the 3D view's, and φ and ψ."""
    plot = build_ramachandran_plot(subject.structure, subject.report.contours)
    return build_atom_scene(subject, compute_view_rotation(subject)) | {"ramachandran": plot}


def build_atom_scene(subject: Subject, rotation: FloatArray) -> dict[str, Any]:
    """Return the 3D view's data for `subject`, rotated by `rotation`.

    Atoms are ordered by residue: the report's residues, then `other_residues`, then `variants`.
    `steps` holds the delta-encoded x, y and z coordinates, in units of 1 / `STEPS_PER_ANGSTROM` Å.
    """
    structure, bilayers = subject.structure, subject.report.membrane.bilayers
    model, locator = structure.atomic_model, AtomLocator(structure)
    has_all_atoms = len(model) <= MAX_SCENE_ATOMS
    protein_atoms, protein_sizes = _select_protein_atoms(subject, locator, has_all_atoms)
    other_atoms = _select_component_atoms(subject, locator, has_all_atoms)
    other_residues, other_sizes = np.unique(model.residue_index[other_atoms], return_counts=True)
    variants = list(_iter_variants(subject, locator))
    atoms = np.concatenate([protein_atoms, other_atoms, *(variant.atoms for variant in variants)])
    xyz = np.concatenate(
        [model.xyz[protein_atoms], model.xyz[other_atoms], *(variant.xyz for variant in variants)]
    )
    grid = np.rint(xyz @ rotation.T * STEPS_PER_ANGSTROM).astype(np.int64)
    elements, element_index = np.unique(locator.element[atoms], return_inverse=True)
    element_names = np.array([gemmi.Element(number).name for number in elements.tolist()])
    type_names = np.array([member.name.lower() for member in ComponentType])
    return {
        "whole": has_all_atoms,
        "steps_per_angstrom": STEPS_PER_ANGSTROM,
        "steps": np.diff(grid, axis=0, prepend=0).T.tolist(),
        "names": locator.get_atom_names(atoms),
        "elements": element_names[element_index].tolist(),
        "residue_sizes": [
            *protein_sizes.tolist(),
            *other_sizes.tolist(),
            *(len(variant.atoms) for variant in variants),
        ],
        "secondary": _encode_secondary_structure(structure),
        "other_residues": model.residue_name[other_residues].tolist(),
        "other_chains": model.chain_name[other_residues].tolist(),
        "other_numbers": model.number[other_residues].tolist(),
        "other_insertions": model.insertion[other_residues].tolist(),
        "other_types": type_names[model.residue_type[other_residues]].tolist(),
        "variants": [
            {
                "residue": variant.site.residue,
                "altloc": variant.site.altloc,
                "contact": variant.contact and variant.contact.residue,
            }
            for variant in variants
        ],
        "overlays": [
            {
                "first": finding.first,
                **overlay._asdict(),
                "ca": (overlay.ca @ rotation.T).round(2).tolist(),
            }
            for finding, overlay in subject.report.overlays.items()
        ],
        "density": build_density_blocks(subject, locator, rotation),
        "planes": _build_membrane_planes(get_residue_coordinates(structure), bilayers, rotation),
    }


def _encode_secondary_structure(structure: Structure) -> str:
    """Return one letter per residue of `structure`: c (coil), h (helix) or s (strand)."""
    try:
        states = (
            assign_secondary_structure(structure).three_state.tolist() if len(structure) else []
        )
    except CoincidentAtomsError:
        return "c" * len(structure)
    return "".join("chs"[state] for state in states)


def _select_protein_atoms(
    subject: Subject, locator: AtomLocator, has_all_atoms: bool
) -> tuple[IntArray, IntArray]:
    """Return the model's atoms that are drawn for the amino acids, and the count per residue.

    Without `has_all_atoms`, a residue that has no error or anomaly keeps only its CA.
    """
    structure, report, model = subject.structure, subject.report, locator.model
    has_side_chain = (report.columns["hbos"] > report.cutoff) | has_all_atoms
    for finding in report.raw_findings:
        if finding.severity == "error":
            has_side_chain[
                [index for index in (finding.first, finding.partner) if index is not None]
            ] = True
    is_selected = has_side_chain[structure.atom_residue] | (structure.atom_slot == CA)
    atoms = structure.model_atoms[is_selected]
    # `structure` lacks the atoms that a modified residue adds to its parent, such as a phosphate.
    modified_atoms = structure.model_atoms[
        (has_side_chain & structure.modified)[structure.atom_residue]
    ]
    is_extra = locator.is_primary & np.isin(
        model.residue_index, model.residue_index[modified_atoms]
    )
    is_extra[atoms] = False
    atoms = np.append(atoms, np.flatnonzero(is_extra))
    positions = structure.model_positions[model.residue_index[atoms]]
    return atoms[np.argsort(positions, stable=True)], np.bincount(
        positions, minlength=len(structure)
    )


def _select_component_atoms(
    subject: Subject, locator: AtomLocator, has_all_atoms: bool
) -> IntArray:
    """Return the model's atoms that are drawn for the components.

    A water is drawn if the report names it, or if it coordinates a metal or such a water. Without
    `has_all_atoms`, a component that has no error keeps one atom: P in a nucleotide.
    """
    model, report = locator.model, subject.report
    is_drawn = locator.is_primary & (subject.structure.model_positions < 0)[model.residue_index]
    is_drawn &= np.isfinite(model.xyz).all(axis=1)
    is_water = is_drawn & model.select_type(ComponentType.WATER)
    is_named = _mask_components(report, locator, SEVERITIES, report.wwpdb_components)
    is_centre = (is_water & is_named) | (is_drawn & model.select_type(ComponentType.METAL))
    distances, _ = KDTree(model.xyz[is_centre]).query(
        model.xyz[is_water], distance_upper_bound=_COORDINATION_DISTANCE
    )
    is_drawn[is_water] = np.isfinite(distances)
    atoms = np.flatnonzero(is_drawn)
    if has_all_atoms:
        return atoms
    residues = model.residue_index[atoms]
    order = np.lexsort((model.atom_name[atoms] != b"P", residues))
    is_selected = _mask_components(report, locator, ["error"])[atoms]
    is_selected[order[np.unique(residues[order], return_index=True)[1]]] = True
    selected: IntArray = atoms[is_selected]
    return selected


def _mask_components(
    report: Report, locator: AtomLocator, severities: Collection[str], rows: TableRows = ()
) -> BoolArray:
    """Return an (atoms,) mask of the components in `rows` or in a finding of `severities`."""
    components = {
        component
        for finding in report.raw_findings
        if finding.severity in severities
        for component in (finding.component, finding.partner_component)
        if component
    }.union(map(ResidueId.from_row, rows))
    residues = [residue for component in components for residue in locator.get_residues(component)]
    return np.isin(locator.model.residue_index, residues)


def _iter_variants(subject: Subject, locator: AtomLocator) -> Iterator[_Variant]:
    """Yield each alternate conformer and each symmetry copy that a finding of `subject` names."""
    model = locator.model
    space_group = find_crystal_symmetry(model, subject.structure.metadata.method)
    conformers: list[FindingSite] = []
    for finding in subject.report.raw_findings:
        sites = list_finding_sites(finding)
        if not all(locator.get_residues(site.residue) for site in sites):
            continue  # stored by a version that read the file differently
        conformers += [site._replace(atom_name=None) for site in sites if site.altloc]
        if finding.kind == "symmetry clash" and len(sites) == 2 and space_group:
            target, mate = (model.xyz[locator.select_named_atoms(site)[0]] for site in sites)
            atoms = locator.select_conformer(sites[1])
            xyz = _move_to_nearest_image(model, space_group, model.xyz[atoms], mate, target)
            yield _Variant(sites[1], atoms, xyz, sites[0])
    for site in dict.fromkeys(conformers):
        atoms = locator.select_conformer(site)
        yield _Variant(site, atoms, model.xyz[atoms])


def _move_to_nearest_image(
    model: AtomicModel,
    space_group: gemmi.SpaceGroup,
    xyz: FloatArray,
    mate: FloatArray,
    target: FloatArray,
) -> FloatArray:
    """Return `xyz` under the operation that moves the point `mate` nearest to the point `target`.

    The operations are those of `space_group` and the lattice of `model`, except the identity.
    """
    to_fractional = np.vstack([model.to_fractional, [0, 0, 0, 1]])
    to_cartesian = np.linalg.inv(to_fractional)
    operators = np.array([operation.float_seitz() for operation in space_group.operations()])
    fractional_mate, fractional_target = to_fractional @ [*mate, 1], to_fractional @ [*target, 1]
    operators[:, :, 3] += np.rint(fractional_target - operators @ fractional_mate)
    offsets = (operators @ fractional_mate - fractional_target) @ to_cartesian.T
    distances = np.linalg.norm(offsets, axis=1)
    distances[(operators == np.eye(4)).all(axis=(1, 2))] = np.inf
    operator = to_cartesian @ operators[distances.argmin()] @ to_fractional
    moved: FloatArray = xyz @ operator[:3, :3].T + operator[:3, 3]
    return moved


def compute_view_rotation(subject: Subject) -> FloatArray:
    """Return the (3, 3) rotation that aligns the membrane normal with y.

    Without a membrane, the two longest principal axes of `subject` are aligned with x and y.
    """
    structure, bilayers = subject.structure, subject.report.membrane.bilayers
    xyz = structure.xyz if len(structure) else structure.atomic_model.xyz
    if bilayers:
        rotation: FloatArray = _Z_UP_ROTATION @ _to_placement(bilayers[0]).axes
        return rotation
    if len(xyz) < 2:
        return np.eye(3)
    major_axis, middle_axis = np.linalg.eigh(np.cov(xyz.T))[1].T[:0:-1]
    return np.array([major_axis, middle_axis, np.cross(major_axis, middle_axis)])


def _build_membrane_planes(
    ca: FloatArray, bilayers: list[Bilayer], rotation: FloatArray
) -> list[dict[str, Any]]:
    """Return two discs per bilayer, which enclose the embedded `ca` atoms nearest to it."""
    if not bilayers:
        return []
    placements = list(map(_to_placement, bilayers))
    nearest_bilayer = np.argmin(
        [np.linalg.norm(ca - placement.center, axis=1) for placement in placements], axis=0
    )
    planes = []
    for index, placement in enumerate(placements):
        embedded_ca = ca[
            (nearest_bilayer == index) & (placement.compute_depth(ca) > -INTERFACE_HALF_WIDTH)
        ]
        radial_distances = np.linalg.norm(
            np.cross(embedded_ca - placement.center, placement.normal), axis=1
        )
        planes += [
            {
                "centre": (rotation @ (placement.center + offset * placement.normal)).tolist(),
                "normal": (rotation @ placement.normal).tolist(),
                "radius": float(radial_distances.max(initial=0)) + _PLANE_MARGIN_ANGSTROMS,
            }
            for offset in (-placement.width / 2, placement.width / 2)
        ]
    return planes


def _to_placement(bilayer: Bilayer) -> BilayerPlacement:
    normal, centre = np.array(bilayer.normal), np.array(bilayer.centre)
    return BilayerPlacement(normal, centre, bilayer.width, bilayer.energy)
