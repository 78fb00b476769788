"""Stereochemistry findings and their messages, with one finding per underlying cause."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from valdb.checks.records import SEVERITIES, Finding, Severity
from valdb.stereochemistry.addresses import ModelAddresses
from valdb.stereochemistry.attribution import (
    NO_SOURCE,
    OutlierAttribution,
    compute_outlier_attribution,
)
from valdb.stereochemistry.bond_graph import BondGraph
from valdb.stereochemistry.component_findings import iter_component_findings
from valdb.stereochemistry.contact_findings import (
    iter_clash_findings,
    iter_flip_findings,
    iter_symmetry_findings,
)
from valdb.stereochemistry.measurements import GeometryMeasurements
from valdb.stereochemistry.nucleic_acids import find_nucleotide_breaks
from valdb.stereochemistry.related_outliers import (
    Outlier,
    add_related_kinds,
    add_related_outliers,
    add_whole_model_outliers,
    group_outliers_by_cause,
)
from valdb.stereochemistry.topology import (
    has_known_bonds,
    is_linked_to_previous,
    is_numbered_consecutively,
)
from valdb.stereochemistry.torsions import classify_peptides
from valdb.structure.amino_acids import ATOM_NAMES, GAMMA, HAS_ATOM, C, N
from valdb.structure.arrays import BoolArray
from valdb.structure.geometry import compute_chi_angles, compute_phi_psi
from valdb.structure.structure import Structure

DEVIATION_NOTE_THRESHOLD = 1 / 3  # normalized: an outlier under 0.1 Å or 10° needs no rebuilding
TWIST_ERROR_THRESHOLD_DEGREES = 60.0  # from planar
_MIN_PERCENTILE = 1e-6


_AMINO_ACID_NAMES = (  # by residue type
    *("alanine", "arginine", "asparagine", "aspartate", "cysteine", "glutamine", "glutamate"),
    *("glycine", "histidine", "isoleucine", "leucine", "lysine", "methionine", "phenylalanine"),
    *("proline", "serine", "threonine", "tryptophan", "tyrosine", "valine", "amino acid"),
)


class LabelFormatter:
    """Formats the residue and atom names of a structure for messages."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._name: list[str] = structure.residue_name.tolist()
        self._number: list[int] = structure.number.tolist()
        self._insertion: list[str] = structure.insertion.tolist()
        self._type: list[int] = structure.residue_type.tolist()
        self._chain: list[int] = structure.chain.tolist()

    def format_residue(self, index: int) -> str:
        return f"{self._name[index]} {self._number[index]}{self._insertion[index]}"

    def list_clashing_residues(self, clash: Finding, subject_index: int) -> list[str]:
        """Return the labels of both residues of `clash`, with any chain but that of the subject."""
        names = self._structure.chain_names
        labels = []
        for index, component in (
            (clash.first, clash.component),
            (clash.partner, clash.partner_component),
        ):
            chain = component.chain if component else names[self._chain[index or 0]]
            label = component.label if component else self.format_residue(index or 0)
            is_own_chain = chain == names[self._chain[subject_index]]
            labels.append(label if is_own_chain else f"{label} in chain {chain}")
        return labels

    def format_atom(self, row: int) -> str:
        residue, slot = self._structure.atom_residue.item(row), self._structure.atom_slot.item(row)
        name = str(ATOM_NAMES[self._type[residue], slot])
        return "SE" if name == "SD" and self._name[residue] == "MSE" else name

    def get_amino_acid_name(self, index: int) -> str:
        return _AMINO_ACID_NAMES[self._type[index]]


def format_angles(angles: Iterable[float]) -> str:
    """Return `angles` as integer degrees in (-180, 180], omitting NaN."""
    signed = (180 - (180 - round(angle)) % 360 for angle in angles if angle == angle)
    return ", ".join(f"{angle}°" for angle in signed).replace("-", "−")


def build_residue_findings(measurements: GeometryMeasurements) -> list[Finding]:
    """Return the residue-level findings for `measurements`, in residue order."""
    structure = measurements.structure
    formatter, attribution = LabelFormatter(structure), compute_outlier_attribution(measurements)
    # For each residue, a later kind of finding replaces an earlier one.
    distortions = {
        finding.first or 0: finding
        for kind_findings in (
            _iter_planarity_findings(measurements, formatter),
            _iter_bond_and_angle_findings(measurements, attribution, formatter),
            _iter_chirality_findings(measurements, formatter),
        )
        for finding in kind_findings
    }
    findings: list[Finding] = []
    explained_clashes: defaultdict[int, list[Finding]] = defaultdict(list)
    if all_atoms := measurements.all_atoms:
        addresses = ModelAddresses(structure, all_atoms.graph.match)
        source_residues = np.full(len(structure.atomic_model), NO_SOURCE)
        source_residues[structure.model_atoms] = attribution.source_residue
        cations = {
            addresses.get_residue_id(addresses.get_residue(site.atom))
            for site in all_atoms.solvent.cation_like_waters
        }
        for source, clash in iter_clash_findings(
            all_atoms.clashes, addresses, source_residues, measurements.rotamer
        ):
            if clash.kind == "water" and cations & {clash.component, clash.partner_component}:
                continue  # the cation's own finding accounts for its short contacts
            (findings if source == NO_SOURCE else explained_clashes[source]).append(clash)
        findings += iter_symmetry_findings(all_atoms, addresses)
        findings += iter_flip_findings(all_atoms.flips, addresses)
        findings += [
            finding
            for finding in iter_component_findings(all_atoms, addresses)
            if finding.first not in distortions
            or not _is_duplicate(finding, distortions[finding.first], structure)
        ]
        findings += _iter_nucleotide_break_findings(all_atoms.graph, addresses)
    findings += _merge_outliers(
        measurements, attribution, distortions, explained_clashes, formatter
    )
    findings += _iter_chain_break_findings(measurements, formatter)
    findings += _iter_missing_atom_findings(measurements, formatter)
    if all_atoms is None:  # the finding on superimposed atoms explains these
        is_collapsed = _mask_collapsed_residues(structure)
        findings = [finding for finding in findings if not is_collapsed[finding.first]]
    return sorted(findings, key=lambda finding: finding.first or 0)


def _merge_outliers(
    measurements: GeometryMeasurements,
    attribution: OutlierAttribution,
    distortions: dict[int, Finding],
    clashes: defaultdict[int, list[Finding]],
    formatter: LabelFormatter,
) -> Iterator[Finding]:
    """Yield the `distortions` with their `clashes`, and the torsion findings that none explains."""

    def add_outliers(finding: Finding, candidates: list[Outlier]) -> Finding:
        outliers = [(kind, i) for kind, i in candidates if measurements.outliers[kind][i]]
        return add_related_outliers(finding, outliers, formatter.format_residue)

    by_distortion, by_peptide = group_outliers_by_cause(measurements, attribution)
    explained = set().union(*by_distortion.values(), *by_peptide.values())
    for position, distortion in distortions.items():
        distortion = add_outliers(distortion, by_distortion[position])
        yield _merge_clash_findings(distortion, clashes[position], formatter)
    for finding in _iter_peptide_findings(measurements, formatter):
        if (finding.kind, finding.first) not in explained:
            yield add_outliers(finding, by_peptide[finding.first or 0])
    for finding in _iter_torsion_findings(measurements, formatter):
        if (finding.kind, finding.first) not in explained:
            yield finding


def relate_whole_model_findings(
    findings: list[Finding], measured: GeometryMeasurements, corrected: GeometryMeasurements
) -> list[Finding]:
    """Return the whole-model `findings`, which account for the outliers that they cause.

    Those are the outliers of `measured` that `build_residue_findings(corrected)` does not report.
    """
    listed = corrected.outliers
    if corrected.all_atoms is None:
        is_collapsed = _mask_collapsed_residues(corrected.structure)
        is_omitted = is_collapsed | np.roll(is_collapsed, 1) | np.roll(is_collapsed, -1)
        listed = {kind: mask & ~is_omitted for kind, mask in listed.items()}
    return add_whole_model_outliers(findings, measured.outliers, listed)


def _is_duplicate(finding: Finding, distortion: Finding, structure: Structure) -> bool:
    """Return whether the amino-acid rules' `distortion` covers `finding`, at the same residue.

    In a standard residue, `finding` is of a minor conformer, which shares atoms with the primary.
    """
    if not has_known_bonds(structure)[finding.first]:
        return finding.kind == distortion.kind
    if finding.kind == "chirality" and finding.severity == "error":
        return (finding.kind, finding.atoms) == (distortion.kind, distortion.atoms)
    return SEVERITIES.index(finding.severity) >= SEVERITIES.index(distortion.severity)


def _mask_collapsed_residues(structure: Structure) -> BoolArray:
    """Return a (residues,) mask of those in which two successive atoms have one position."""
    is_repeated = ~np.diff(structure.xyz, axis=0).any(axis=1)
    is_repeated &= np.diff(structure.atom_residue) == 0
    return np.bincount(structure.atom_residue[1:][is_repeated], minlength=len(structure)) > 0


def _mask_reliable_residues(measurements: GeometryMeasurements) -> tuple[BoolArray, BoolArray]:
    """Return masks of the occupied standard residues, and of those of them with one conformer.

    Conformers are chosen residue by residue, so those of neighbours may be incompatible.
    """
    is_standard = has_known_bonds(measurements.structure) & measurements.is_occupied
    return is_standard, is_standard & ~measurements.structure.has_alternates


def _list_indices(mask: BoolArray) -> list[int]:
    indices: list[int] = np.flatnonzero(mask).tolist()
    return indices


def _iter_planarity_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    for i in _list_indices(measurements.outliers["planarity"]):
        rms = measurements.plane_rms.item(i)
        message = f"side chain of {formatter.format_residue(i)} is not planar: {rms:.2f} Å rms"
        yield Finding("planarity", "warning", i, i, message, rms)


def _iter_bond_and_angle_findings(
    measurements: GeometryMeasurements,
    attribution: OutlierAttribution,
    formatter: LabelFormatter,
) -> Iterator[Finding]:
    is_standard, is_unambiguous = _mask_reliable_residues(measurements)
    rows = zip(*(column.tolist() for column in attribution.distortions), strict=True)
    for i, source_atom, atoms, value, ideal, normalized_deviation, count in rows:
        path = "–".join(map(formatter.format_atom, dict.fromkeys(atoms)))
        kind, deviation = "bond angle", f"{value:.0f}°, not {ideal:.0f}°"
        if atoms[0] == atoms[1]:
            kind, deviation = "bond length", f"{value:.2f} Å, not {ideal:.2f} Å"
        suffix = f", and {count - 1} more nearby" if count > 1 else ""
        severity: Severity = "warning"
        residues = list(set(measurements.structure.atom_residue[atoms].tolist()))
        is_coexisting = is_standard if len(residues) == 1 else is_unambiguous
        if normalized_deviation >= 1 and is_coexisting[residues].all():
            severity = "error"
        elif (
            normalized_deviation < DEVIATION_NOTE_THRESHOLD
            and not measurements.outliers["planarity"][i]
        ):
            severity = "note"
        message = f"{path} at {formatter.format_residue(i)} is {deviation}{suffix}"
        yield Finding(
            kind,
            severity,
            i,
            i,
            message,
            normalized_deviation,
            atoms=formatter.format_atom(source_atom),
        )


def _iter_chirality_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    chirality = measurements.chirality
    for i in _list_indices(measurements.outliers["chirality"]):
        centre, prefix = "CB", "allo"
        if chirality.is_ca_inverted[i]:
            centre, prefix = "CA", "L" if chirality.is_d_amino_acid[i] else "D"
        isomer = f"{prefix}-{formatter.get_amino_acid_name(i)}"
        message = f"{formatter.format_residue(i)} is {isomer}: inverted chirality at {centre}"
        if centre == "CB":
            names = ATOM_NAMES[measurements.structure.residue_type[i], GAMMA : GAMMA + 2]
            message += f", or {' and '.join(names.tolist())} have swapped names"
        yield Finding("chirality", "error", i, i, message, 1.0, atoms=centre)


def _iter_peptide_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    _, is_unambiguous = _mask_reliable_residues(measurements)
    structure, outliers = measurements.structure, measurements.outliers
    omega = classify_peptides(structure).omega
    for i in _list_indices(outliers["cis peptide"]):
        message = f"cis peptide before {formatter.format_residue(i)}"
        yield Finding("cis peptide", "warning", i, i, message, 1.0, atoms="N")
    for i in _list_indices(outliers["twisted peptide"]):
        twist = 90 - abs(abs(omega.item(i)) - 90)
        severity: Severity = (
            "error"
            if twist > TWIST_ERROR_THRESHOLD_DEGREES and is_unambiguous[i - 1] and is_unambiguous[i]
            else "warning"
        )
        angle_text = format_angles([omega.item(i)])
        message = f"twisted peptide before {formatter.format_residue(i)}: ω = {angle_text}"
        yield Finding("twisted peptide", severity, i, i, message, twist, atoms="N")


def _iter_chain_break_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    """Yield chain breaks, except next to a modified residue, which may link by its side chain."""
    structure, has_bonds = measurements.structure, has_known_bonds(measurements.structure)
    is_broken = is_numbered_consecutively(structure) & ~is_linked_to_previous(structure)[1:]
    for i in _list_indices(is_broken & has_bonds[:-1] & has_bonds[1:]):
        c, n = structure.xyz[structure.atom_index[[i, i + 1], [C, N]]]
        gap = float(np.linalg.norm(c - n))
        message = _describe_chain_break(map(formatter.format_residue, (i, i + 1)), "C and N", gap)
        yield Finding("chain break", "warning", i + 1, i + 1, message, gap, atoms="N")


def _iter_nucleotide_break_findings(
    graph: BondGraph, addresses: ModelAddresses
) -> Iterator[Finding]:
    for atoms in find_nucleotide_breaks(graph).tolist():
        gap = float(np.linalg.norm(np.subtract(*addresses.model.xyz[atoms])))
        message = _describe_chain_break(map(addresses.format_residue, atoms), "O3' and P", gap)
        yield addresses.build_finding("chain break", "warning", atoms[1], message, gap)


def _describe_chain_break(residue_labels: Iterable[str], atom_names: str, gap: float) -> str:
    return (
        f"{' and '.join(residue_labels)} are numbered consecutively, "
        f"but {atom_names} are {gap:.1f} Å apart: join them, or renumber"
    )


def _iter_torsion_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    """Yield a finding for each Ramachandran and rotamer outlier; a note if near the contour."""
    structure = measurements.structure
    backbone = np.column_stack(compute_phi_psi(structure))
    for kind, title, symbol, angles, percentiles in (
        ("ramachandran", "Ramachandran", "φ, ψ", backbone, measurements.ramachandran),
        ("rotamer", "rotamer", "χ", compute_chi_angles(structure), measurements.rotamer),
    ):
        is_outlier, is_borderline = measurements.outliers[kind], measurements.borderline[kind]
        residues = _list_indices(is_outlier | is_borderline)
        rarity = -np.log10(np.maximum(percentiles[residues], _MIN_PERCENTILE))
        for i, values, size in zip(
            residues, angles[residues].tolist(), rarity.tolist(), strict=True
        ):
            angle_text = f"{symbol} = {format_angles(values)}"
            qualifier = "a borderline" if is_borderline[i] else "a"
            if not is_outlier[i]:
                qualifier = "allowed, but close to a"
            message = f"{formatter.format_residue(i)} is {qualifier} {title} outlier: {angle_text}"
            yield Finding(kind, "note" if is_borderline[i] else "warning", i, i, message, size)


def _iter_missing_atom_findings(
    measurements: GeometryMeasurements, formatter: LabelFormatter
) -> Iterator[Finding]:
    """Yield a note per segment with missing atoms. Glycine and alanine do not end a segment."""
    structure, missing_counts = measurements.structure, measurements.missing_atoms
    residues = np.flatnonzero(missing_counts)
    ends_segment = (missing_counts == 0) & HAS_ATOM[structure.residue_type, GAMMA]
    segment = (np.cumsum(ends_segment) + structure.chain)[residues]
    _, starts, lengths = np.unique(segment, return_index=True, return_counts=True)
    sums = np.append(0, np.cumsum(missing_counts[residues]))
    columns = (
        residues[starts],
        residues[starts + lengths - 1],
        sums[starts + lengths] - sums[starts],
    )
    for first, last, count in zip(*(column.tolist() for column in columns), strict=True):
        span = f"{formatter.format_residue(first)} to {formatter.format_residue(last)}"
        message = f"{span} lack {count:,} atoms"
        if first == last:
            atom_names = ATOM_NAMES[structure.residue_type[first]][structure.missing_atoms[first]]
            message = f"{formatter.format_residue(first)} lacks {', '.join(atom_names.tolist())}"
        yield Finding("missing atoms", "note", first, last, message, count)


def _merge_clash_findings(
    distortion: Finding, clashes: list[Finding], formatter: LabelFormatter
) -> Finding:
    """Return `distortion` merged with the `clashes` that it causes. An error clash comes first."""
    if not clashes or distortion.first is None:
        return distortion
    worst, *others = sorted(
        clashes,
        key=lambda clash: (SEVERITIES.index(clash.severity), -clash.size, clash.message),
    )
    position = distortion.first
    named = {formatter.format_residue(position), *formatter.list_clashing_residues(worst, position)}
    partners = dict.fromkeys(
        label
        for clash in others
        for label in formatter.list_clashing_residues(clash, position)
        if label not in named
    )
    if partners:
        worst = worst._replace(message=f"{worst.message} (also overlaps {', '.join(partners)})")
    is_clash_first = worst.severity == "error" and distortion.kind != "chirality"
    first, second = (worst, distortion) if is_clash_first else (distortion, worst)
    return add_related_kinds(first, second.kinds, [second.message])
