"""Findings on ligands, sugars, modified residues, links, nucleotides, metals and waters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from valdb.checks.records import Finding, Severity
from valdb.formats.component_types import IS_METAL
from valdb.stereochemistry.addresses import ModelAddresses
from valdb.stereochemistry.all_atom_measurements import AllAtomMeasurements
from valdb.stereochemistry.attribution import ANGLE_ERROR_THRESHOLD_DEGREES, LENGTH_ERROR_THRESHOLD
from valdb.stereochemistry.bond_graph import (
    BOND_TOLERANCE,
    CONTACT_RADIUS,
    BondGraph,
    sum_covalent_radii,
)
from valdb.stereochemistry.component_geometry import Deviation
from valdb.stereochemistry.ideal_restraints import MIN_CHIRAL_VOLUME
from valdb.stereochemistry.metal_sites import Site, SolventSites
from valdb.stereochemistry.nucleic_acids import NucleicBackbone
from valdb.stereochemistry.nucleotide_restraints import STANDARD_NUCLEOTIDES
from valdb.stereochemistry.related_outliers import add_related_kinds
from valdb.stereochemistry.rna_suites import OUTLIER_SUITE
from valdb.stereochemistry.topology import has_known_bonds
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import ComponentType
from valdb.structure.components import OXYGEN, PHOSPHORUS, SULFUR

# The smallest normalized deviation that is an error, a warning and a note; 1 is 0.3 Å or 30°.
# The CCD's ideal coordinates are only approximate, so they need larger deviations.
_PUBLISHED_THRESHOLDS, _CCD_THRESHOLDS = (1.0, 1 / 3, 0.0), (3.0, 1.0, 2 / 3)
# Angles with phosphorus are an error from 40°: older programs barely restrained them.
_PHOSPHATE_ANGLE_ERROR_THRESHOLD = 4 / 3
# Atomic numbers of Na, Mg and K, which often bind only through waters that are not modelled.
_HYDRATED_IONS = (11, 12, 19)
_PLANE_WARNING_RMS = 0.2  # Å
_MAX_LISTED_ATOMS = 8
_LINK_ERROR_THRESHOLD = 0.8  # Å from the sum of the covalent radii
_SUPERIMPOSED_DISTANCE = 0.8  # Å between two atoms of one residue


def iter_component_findings(
    measurements: AllAtomMeasurements, addresses: ModelAddresses
) -> Iterator[Finding]:
    """Yield the findings of `measurements`, other than contacts."""
    model = addresses.model
    first_atoms = np.searchsorted(model.residue_index, np.arange(len(model.residue_type))).tolist()
    deviations = defaultdict(list)
    for deviation in (
        *measurements.geometry.deviations,
        *measurements.nucleic_backbone.link_deviations,
    ):
        deviations[deviation.residue].append(deviation)
    for residue_deviations in deviations.values():
        yield from _iter_geometry_findings(residue_deviations, addresses)
    for residue, names in measurements.geometry.missing_atoms.items():
        if names := _drop_terminal_phosphate(names):
            listed = ", ".join(names) if len(names) <= _MAX_LISTED_ATOMS else f"{len(names)} atoms"
            message = f"{addresses.get_residue_id(residue).label} lacks {listed}"
            finding = addresses.build_finding(
                "missing atoms", "note", first_atoms[residue], message, len(names)
            )
            yield finding._replace(atoms=None, altloc=None)
    yield from _iter_ambiguous_link_findings(measurements.graph, addresses)
    yield from _iter_link_length_findings(measurements.graph, addresses)
    yield from _iter_superimposed_atom_findings(measurements.graph, addresses)
    yield from _iter_backbone_findings(measurements.nucleic_backbone, addresses, first_atoms)
    yield from _iter_solvent_findings(measurements.solvent, addresses)


def _drop_terminal_phosphate(names: list[str]) -> list[str]:
    """Return `names` without P, OP1 and OP2 if it has all three, as at a 5' terminus."""
    phosphate = {"P", "OP1", "OP2"}
    return [name for name in names if name not in phosphate] if phosphate <= set(names) else names


def _normalize_deviation(deviation: Deviation) -> float:
    unit = (
        LENGTH_ERROR_THRESHOLD if deviation.kind == "bond length" else ANGLE_ERROR_THRESHOLD_DEGREES
    )
    return abs(deviation.value - deviation.ideal) / unit


def _iter_geometry_findings(
    deviations: list[Deviation], addresses: ModelAddresses
) -> Iterator[Finding]:
    """Yield one residue's worst bond or angle, its worst plane, and each wrong chiral center."""
    component = addresses.match.get_component(deviations[0].residue)
    has_sigmas = component and (component.restraints or component.name in STANDARD_NUCLEOTIDES)
    error, warning, note = _PUBLISHED_THRESHOLDS if has_sigmas else _CCD_THRESHOLDS
    distortions = [d for d in deviations if d.z_score and _normalize_deviation(d) >= note]
    if distortions:
        worst = max(distortions, key=lambda deviation: round(_normalize_deviation(deviation), 6))
        size, atom = _normalize_deviation(worst), _get_own_atom(worst, addresses)
        values = f"{worst.value:.0f}°, not {worst.ideal:.0f}°"
        if worst.kind == "bond length":
            values = f"{worst.value:.2f} Å, not {worst.ideal:.2f} Å"
        elif PHOSPHORUS in addresses.match.types.element[list(worst.atoms)]:
            error = max(error, _PHOSPHATE_ANGLE_ERROR_THRESHOLD)
        path = "–".join(map(addresses.format_atom, worst.atoms))
        suffix = f", and {len(distortions) - 1} more nearby" if len(distortions) > 1 else ""
        message = f"{path} at {addresses.format_residue(atom)} is {values}{suffix}"
        severity: Severity = "error" if size >= error else "warning" if size >= warning else "note"
        other_kinds = {deviation.kind for deviation in distortions} - {worst.kind}
        yield add_related_kinds(
            addresses.build_finding(worst.kind, severity, atom, message, size),
            other_kinds,
            [f"also a {kind} outlier" for kind in other_kinds],
        )
    if planes := [deviation for deviation in deviations if deviation.kind == "planarity"]:
        worst = max(planes, key=lambda plane: plane.value)
        atom, names = worst.atoms[0], ", ".join(map(addresses.format_atom, worst.atoms))
        message = (
            f"{names} of {addresses.format_residue(atom)} are not planar: {worst.value:.2f} Å rms"
        )
        severity = "warning" if has_sigmas or worst.value >= _PLANE_WARNING_RMS else "note"
        yield addresses.build_finding("planarity", severity, atom, message, worst.value)
    for center in (deviation for deviation in deviations if deviation.kind == "chirality"):
        yield _build_chirality_finding(center, addresses)


def _get_own_atom(deviation: Deviation, addresses: ModelAddresses) -> int:
    """Return the atom of `deviation` to report: in its residue, and of its conformer if any."""
    atoms = deviation.atoms[1:] + deviation.atoms[:1]  # an angle's vertex first
    own = [atom for atom in atoms if addresses.get_residue(atom) == deviation.residue]
    return next((atom for atom in own if addresses.model.altloc[atom]), own[0])


def _build_chirality_finding(center: Deviation, addresses: ModelAddresses) -> Finding:
    atom, *neighbors = center.atoms
    name = addresses.format_atom(atom)
    residue = addresses.format_residue(_get_own_atom(center, addresses))
    if center.value > -MIN_CHIRAL_VOLUME:
        message = f"{name} of {residue} is planar, not tetrahedral"
        return addresses.build_finding("chirality", "warning", atom, message, 0.5)
    is_sugar = addresses.model.residue_type[center.residue] == ComponentType.SUGAR
    is_anomeric = is_sugar and (
        any(addresses.get_residue(other) != center.residue for other in neighbors)
        or np.count_nonzero(addresses.match.types.element[neighbors] == OXYGEN) == 2
    )
    message = f"{residue} has inverted chirality at {name}"
    if is_anomeric:
        message = f"{residue} is the wrong anomer: inverted chirality at {name}"
    return addresses.build_finding("chirality", "error", atom, message, 1.0)


def _iter_ambiguous_link_findings(graph: BondGraph, addresses: ModelAddresses) -> Iterator[Finding]:
    """Yield a warning for each pair of residues in `graph.ambiguous_links`."""
    links, lengths = _measure_links(graph, graph.ambiguous_links)
    residues = np.sort(addresses.model.residue_index[links], axis=1)
    for index in _select_group_minima(residues, lengths).tolist():
        atom, partner = links[index].tolist()
        message = (
            f"{_describe_link(atom, partner, lengths[index], addresses)}: either a clash or an "
            "undeclared covalent link (declare it with LINK or _struct_conn)"
        )
        yield addresses.build_finding("clash", "warning", atom, message, 1.0, partner)


def _iter_link_length_findings(graph: BondGraph, addresses: ModelAddresses) -> Iterator[Finding]:
    """Yield a finding for each link between residues that is far from its covalent radii's sum.

    Of a link's conformers, the best counts. A long link is no error if it has alternate conformers
    or is a disulfide, which radiation breaks, and no finding if it is to a water or an ion.
    """
    model = addresses.model
    is_external = np.diff(model.residue_index[graph.links])[:, 0] != 0
    links = graph.links[is_external & ~_mask_restrained_links(graph.links, addresses)]
    links, lengths = _measure_links(graph, links)
    elements = graph.match.types.element[links]
    ideal = sum_covalent_radii(elements)
    deviations = np.abs(lengths - ideal)
    labels = np.hstack([model.residue_index[links], model.atom_name[links].view(np.int64)])
    best = _select_group_minima(labels, deviations)
    for index in best[deviations[best] > BOND_TOLERANCE].tolist():
        atom, partner = pair = links[index].tolist()
        is_error = deviations[index] > _LINK_ERROR_THRESHOLD
        if lengths[index] > ideal[index]:
            is_bonded = np.diff(graph.neighbor_start)[pair] > 1
            if not (is_bonded | (model.residue_name[model.residue_index[pair]] == "NH2")).all():
                continue
            is_error &= not ((elements[index] == SULFUR).all() or any(model.altloc[pair]))
        message = (
            f"{_describe_link(atom, partner, lengths[index], addresses)}, "
            f"but their link should be about {ideal[index]:.1f} Å long"
        )
        severity: Severity = "error" if is_error else "warning"
        size = deviations.item(index) / LENGTH_ERROR_THRESHOLD
        yield addresses.build_finding("bond length", severity, atom, message, size, partner)


def _iter_superimposed_atom_findings(
    graph: BondGraph, addresses: ModelAddresses
) -> Iterator[Finding]:
    """Yield a clash for each residue in which two atoms without a template nearly coincide."""
    model = addresses.model
    is_internal = np.diff(model.residue_index[graph.links])[:, 0] == 0
    elements = graph.match.types.element[graph.links]
    is_nonmetal = ((elements > 0) & ~IS_METAL[elements]).all(axis=1)
    links, lengths = _measure_links(graph, graph.links[is_internal & is_nonmetal])
    shortest = _select_group_minima(model.residue_index[links], lengths)
    for index in shortest[lengths[shortest] < _SUPERIMPOSED_DISTANCE].tolist():
        atom, partner = links[index].tolist()
        message = (
            f"{addresses.format_atom(atom)} and {addresses.format_atom(partner)} of "
            f"{addresses.format_residue(atom)} are superimposed, {lengths[index]:.2f} Å apart: "
            "remove duplicate atoms, or label them as alternate conformers"
        )
        severity: Severity = "error" if model.mask_coexisting_pairs(links[index]) else "warning"
        yield addresses.build_finding("clash", severity, atom, message, 1.0, partner)


def _mask_restrained_links(links: IntArray, addresses: ModelAddresses) -> BoolArray:
    """Return (links,): the peptide and phosphodiester bonds that have published restraints."""
    model, structure = addresses.model, addresses.structure
    residues, names = model.residue_index[links], model.atom_name[links]
    positions = structure.model_positions[residues]
    is_peptide = np.append(has_known_bonds(structure), False)[positions].all(axis=1)
    is_peptide &= (names == (b"C", b"N")).all(axis=1) & (np.diff(positions)[:, 0] == 1)
    is_ester = (model.residue_type[residues] == ComponentType.NUCLEOTIDE).all(axis=1)
    is_ester &= np.isin(names, (b"O3'", b"O3*", b"P")).all(axis=1)
    is_restrained: BoolArray = is_peptide | is_ester
    return is_restrained


def _measure_links(graph: BondGraph, links: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the `links` between occupied atoms of one conformer, and their lengths in Å.

    In each link, an atom outside the amino acids comes first.
    """
    model = graph.match.model
    is_coexisting = model.mask_compatible_altlocs(*links.T)
    links = links[is_coexisting & np.isin(links, graph.occupied_atoms).all(axis=1)]
    is_reversed = np.diff(model.residue_type[model.residue_index[links]].astype(int)) > 0
    links = np.where(is_reversed, links[:, ::-1], links)
    return links, np.linalg.norm(np.subtract(*model.xyz[links.T]), axis=1)


def _select_group_minima(labels: IntArray, values: FloatArray) -> IntArray:
    """Return the index of the smallest of `values` for each distinct row of `labels`."""
    order = np.argsort(values.round(6), kind="stable")
    return order[np.unique(labels[order], axis=0, return_index=True)[1]]


def _describe_link(atom: int, partner: int, length: float, addresses: ModelAddresses) -> str:
    return (
        f"{addresses.format_atom(atom)} of {addresses.format_residue(atom)} is {length:.2f} Å from "
        f"{addresses.format_atom(partner)} of {addresses.format_residue(partner, atom)}"
    )


def _iter_backbone_findings(
    backbone: NucleicBackbone, addresses: ModelAddresses, first_atoms: list[int]
) -> Iterator[Finding]:
    """Yield a warning per pucker outlier in `backbone`, and a note per suite outlier."""
    is_pucker_outlier = backbone.is_delta_outlier | backbone.is_epsilon_outlier
    for index in np.flatnonzero(is_pucker_outlier | (backbone.suite == OUTLIER_SUITE)).tolist():
        residue = backbone.residue.item(index)
        label = addresses.get_residue_id(residue).label
        findings: list[tuple[str, Severity, str]] = []
        if backbone.is_delta_outlier[index]:
            pucker = "C2'-endo" if backbone.implies_c2_endo[index] else "C3'-endo"
            message = (
                f"ribose of {label} should be {pucker}, but has δ = {backbone.delta[index]:.0f}°"
            )
            findings.append(("pucker", "warning", message))
        elif backbone.is_epsilon_outlier[index]:
            message = f"ribose of {label} is a pucker outlier: ε = {backbone.epsilon[index]:.0f}°"
            findings.append(("pucker", "warning", message))
        if backbone.suite[index] == OUTLIER_SUITE:
            findings.append(
                ("suite", "note", f"backbone before {label} matches no known RNA suite")
            )
        for kind, severity, message in findings:
            finding = addresses.build_finding(kind, severity, first_atoms[residue], message, 1.0)
            yield finding._replace(atoms=None, altloc=None)


def _iter_solvent_findings(sites: SolventSites, addresses: ModelAddresses) -> Iterator[Finding]:
    """Yield the findings on the metals and waters in `sites`.

    A low bond-valence sum is a note, because coordinating waters are often not modelled.
    """
    for site in sites.metals:
        label = addresses.format_residue(site.atom)
        if site.valence is not None and site.valence_range:
            low, high = site.valence_range
            if low <= site.valence <= high:
                continue
            message = (
                f"{label} has a bond-valence sum of {site.valence:.1f}, outside {low} to {high}: "
                f"{_describe_coordination(site)}"
            )
            is_hydrated = addresses.match.types.element[site.atom] in _HYDRATED_IONS
            is_unbound = not (site.donors or is_hydrated)
            severity: Severity = "warning" if site.valence > high or is_unbound else "note"
            size = max(site.valence - high, low - site.valence)
            yield addresses.build_finding("metal", severity, site.atom, message, size)
        elif not site.donors:
            message = f"{label} has {_describe_coordination(site)}"
            yield addresses.build_finding("metal", "note", site.atom, message, 0.0)
    for site in sites.cation_like_waters:
        message = (
            f"{addresses.format_residue(site.atom)} is probably {site.likely_cation}: "
            f"{_describe_coordination(site)}"
        )
        yield addresses.build_finding("water", "warning", site.atom, message, len(site.donors))
    for atom in sites.isolated_waters.tolist():
        message = f"{addresses.format_residue(atom)} has no atom within {CONTACT_RADIUS:g} Å"
        yield addresses.build_finding("water", "note", atom, message, 1.0)


def _describe_coordination(site: Site) -> str:
    if len(site.donors) < 2:
        return f"1 donor atom at {site.distances[0]:.2f} Å" if site.donors else "no donor atom"
    return (
        f"{len(site.donors)} donor atoms at {site.distances[0]:.2f} to {site.distances[-1]:.2f} Å"
    )
