"""Outliers without a finding of their own, and the findings that account for them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from valdb.checks.records import Finding
from valdb.formats.messages import format_count
from valdb.stereochemistry.attribution import NO_SOURCE, OutlierAttribution
from valdb.stereochemistry.measurements import GeometryMeasurements
from valdb.stereochemistry.topology import PREVIOUS_C, PREVIOUS_CA, build_extended_atom_index
from valdb.structure.amino_acids import CA, CB, SLOT_COUNT, C, N
from valdb.structure.arrays import BoolArray, IntArray

Outlier = tuple[str, int]
"""A kind of outlier, and the position of the amino acid that has it."""

_OUTLIER_TITLES = {"ramachandran": "Ramachandran", "cablam": "CaBLAM", "cbeta deviation": "Cβ"}


def group_outliers_by_cause(
    measurements: GeometryMeasurements, attribution: OutlierAttribution
) -> tuple[defaultdict[int, list[Outlier]], defaultdict[int, list[Outlier]]]:
    """Return the outliers that each distorted residue, and each non-trans peptide, explains.

    Both are keyed by position, and no outlier is in both. A misplaced atom explains the torsions
    that it defines, and a cis or twisted peptide the φ and ψ next to it. Borderline torsions are
    included, and clashes are not.
    """
    structure, outliers = measurements.structure, dict(measurements.outliers)
    outliers |= {kind: outliers[kind] | mask for kind, mask in measurements.borderline.items()}
    positions = np.arange(len(structure))
    atom_sources = np.where(
        attribution.is_misplaced, np.append(structure.atom_residue, NO_SOURCE), NO_SOURCE
    )
    sources = atom_sources[build_extended_atom_index(structure)].T
    twist_sources = _select_first_source(sources[[N, CA, PREVIOUS_C, PREVIOUS_CA]])
    twist_sources[~outliers["twisted peptide"]] = NO_SOURCE
    next_sources = np.roll([sources[N], twist_sources], -1, axis=1)
    backbone_sources = _select_first_source(
        np.vstack([sources[[N, CA, C, PREVIOUS_C]], twist_sources, next_sources])
    )
    distortion_sources = {
        "planarity": positions,
        "ramachandran": backbone_sources,
        "rotamer": _select_first_source(sources[[N, CA, *range(CB, SLOT_COUNT)]]),
        "twisted peptide": twist_sources,
    }
    by_distortion: defaultdict[int, list[Outlier]] = defaultdict(list)
    for kind, position, source in attribution.covalent_outliers:
        by_distortion[source].append((kind, position))
    for kind, kind_sources in distortion_sources.items():
        for position in np.flatnonzero(outliers[kind] & (kind_sources != NO_SOURCE)).tolist():
            by_distortion[kind_sources.item(position)].append((kind, position))

    peptides = np.where(outliers["cis peptide"] | outliers["twisted peptide"], positions, NO_SOURCE)
    peptides = _select_first_source(np.vstack([peptides, np.roll(peptides, -1)]))
    is_explained = (peptides != NO_SOURCE) & (backbone_sources == NO_SOURCE)
    by_peptide: defaultdict[int, list[Outlier]] = defaultdict(list)
    for position in np.flatnonzero(outliers["ramachandran"] & is_explained).tolist():
        by_peptide[peptides.item(position)].append(("ramachandran", position))
    return by_distortion, by_peptide


def add_related_outliers(
    finding: Finding, outliers: Iterable[Outlier], format_residue: Callable[[int], str]
) -> Finding:
    """Return `finding` with the `outliers` other than its own in `related_kinds` and `message`."""
    labels_by_kind = defaultdict(list)
    for kind, position in sorted(set(outliers) - {(finding.kind, finding.first)}):
        labels_by_kind[kind].append(format_residue(position))
    descriptions = (
        f"{_OUTLIER_TITLES.get(kind, kind)} outlier{'s' * (len(labels) > 1)} at {', '.join(labels)}"
        for kind, labels in labels_by_kind.items()
    )
    return add_related_kinds(finding, labels_by_kind, descriptions)


def add_whole_model_outliers(
    findings: Sequence[Finding], outliers: Mapping[str, BoolArray], listed: Mapping[str, BoolArray]
) -> list[Finding]:
    """Return the whole-model `findings`, of which the first accounts for the unlisted `outliers`.

    `listed` masks the outliers that have a finding at their residue, by kind.
    """
    counts = {kind: int((mask & ~listed[kind]).sum()) for kind, mask in sorted(outliers.items())}
    kinds = [kind for kind, count in counts.items() if count]
    descriptions = (
        format_count(counts[kind], f"{_OUTLIER_TITLES.get(kind, kind)} outlier") for kind in kinds
    )
    return [
        *(add_related_kinds(first, kinds, descriptions) for first in findings[:1]),
        *findings[1:],
    ]


def add_related_kinds(
    finding: Finding, kinds: Iterable[str], descriptions: Iterable[str]
) -> Finding:
    """Return `finding` with `kinds` in `related_kinds`, and `descriptions` after its message."""
    return finding._replace(
        message="; ".join((finding.message, *descriptions)),
        related_kinds=tuple(sorted({*finding.related_kinds, *kinds} - {finding.kind})),
    )


def _select_first_source(candidates: IntArray) -> IntArray:
    """Return the first value other than NO_SOURCE in each column of `candidates`, if any."""
    rows = (candidates != NO_SOURCE).argmax(axis=0)
    sources: IntArray = candidates[rows, np.arange(len(rows))]
    return sources
