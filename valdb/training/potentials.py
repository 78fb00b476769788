"""Histograms of experimental structures, and the log-odds potentials derived from them.

As in Studer et al. (2014, section 2.3), s denotes the interacting types and c the bin.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.special import xlogy

from valdb.qmeanbrane import dimensions, pair_potentials
from valdb.qmeanbrane.dimensions import (
    ANGLE_BINS,
    MAX_POTENTIAL_SCORE,
    PAIR_SCORE_UNIT,
    TORSION_GROUP_COUNTS,
)
from valdb.qmeanbrane.observations import Observations, bin_angles
from valdb.qmeanbrane.parameters import TABLE_SHAPES, Potentials
from valdb.qmeanbrane.sites import sum_over_wells
from valdb.structure.arrays import FloatArray, IntArray
from valdb.training.site_models import SiteDataset, fit_solvation

SIPPL_SIGMA = 0.02  # Sippl (1990): 50 observations weigh as much as the reference state
HYBRID_SIGMA = 0.0005  # 2,000 membrane observations weigh as much as the soluble potential
_MIN_RELATIVE_DENSITY = 1e-4  # relative to the peak density
_TORSION_SIGMA_BINS = 0.5
_EPSILON = np.finfo(np.float32).tiny


class PotentialCounts(NamedTuple):
    all_atom: FloatArray  # (environments, atom types, atom types, distances)
    cbeta: FloatArray  # (environments, types, types, distances)
    crowding: FloatArray  # (environments, atom types, neighbor counts)
    torsion: FloatArray  # (types, types, types, φ, ψ)
    backbone: FloatArray  # (types, φ, ψ)
    rotamer: FloatArray  # (types, χ1, χ2)


def allocate_counts() -> PotentialCounts:
    by_triplet = (*[dimensions.AMINO_ACID_COUNT] * 3, dimensions.ANGLE_BINS, dimensions.ANGLE_BINS)
    shapes = TABLE_SHAPES | {"torsion": by_triplet}  # types are grouped after counting
    return PotentialCounts(
        *(np.zeros(shapes[name], np.float32) for name in PotentialCounts._fields)
    )


def sum_counts(parts: list[PotentialCounts]) -> PotentialCounts:
    return PotentialCounts(*(sum(tables[1:], tables[0]) for tables in zip(*parts, strict=True)))


def accumulate_counts(
    counts: PotentialCounts, observations: Observations, weight: FloatArray
) -> None:
    """Add each residue to `counts` with its `weight`, in the context of the complete assembly.

    A membrane protein contributes only to membrane environments, and not to the torsion tables.
    """
    if observations.placement is not None:
        weight = weight * (observations.environment > 0)
    pair_potentials.count_pairs(
        pair_potentials.collect_atom_points(observations), weight, counts.all_atom
    )
    pair_potentials.count_pairs(
        pair_potentials.collect_cbeta_points(observations), weight, counts.cbeta
    )
    atoms, cells = observations.neighbor_count_bins
    np.add.at(counts.crowding, cells, weight[observations.structure.atom_residue[atoms]])
    if observations.placement is not None:
        return
    residues, types = observations.triplets
    phi_psi = bin_angles(observations.phi_psi[residues], dimensions.ANGLE_BINS)
    np.add.at(counts.torsion, (*types.T, *phi_psi.T), weight[residues])
    for table, angles in (
        (counts.backbone, observations.phi_psi),
        (counts.rotamer, observations.chi),
    ):
        residues, angle_cells = observations.bin_angle_pairs(angles, dimensions.CONFORMATION_BINS)
        np.add.at(table, angle_cells, weight[residues])


def fit_potentials(counts: PotentialCounts, site_dataset: SiteDataset, seed: int) -> Potentials:
    """Return the potentials derived from `counts`, with solvation fitted to `site_dataset`."""
    groups = assign_torsion_groups(counts.torsion)
    members = [
        np.eye(size, dtype=np.float32)[row]
        for size, row in zip(TORSION_GROUP_COUNTS, groups, strict=True)
    ]
    torsion = np.einsum("abcxy,ai,bj,ck->ijkxy", counts.torsion, *members, optimize=True)
    return Potentials(
        all_atom=_round_to_int8(compute_hybrid_scores(counts.all_atom)),
        cbeta=_round_to_int8(compute_hybrid_scores(counts.cbeta)),
        solvation=fit_solvation(site_dataset, seed),
        background=np.log(sum_over_wells(site_dataset.frequency)),
        torsion=compute_torsion_scores(torsion),
        torsion_groups=groups,
        crowding=np.stack(
            [
                _convert_odds_to_scores(compute_odds(table, 1, SIPPL_SIGMA))
                for table in counts.crowding
            ]
        ),
        backbone=_compute_rarity(counts.backbone),
        rotamer=_compute_rarity(counts.rotamer),
    )


def compute_odds(counts: FloatArray, prior: FloatArray | float, sigma: float) -> FloatArray:
    """Return (prior + Nσ·f) / (1 + Nσ), where f = p(c|s) / p(c) and c is the last axis.

    With a `prior` of 1 this is Sippl's correction. A bin that is empty for all types has odds of 0.
    """
    totals = counts.sum(axis=-1, keepdims=True)
    bin_totals = counts.reshape(-1, counts.shape[-1]).sum(axis=0, dtype=np.float64)
    if not bin_totals.any():
        return np.broadcast_to(prior, counts.shape).astype(np.float32)
    reference = np.where(bin_totals > 0, bin_totals / bin_totals.sum(), np.inf).astype(np.float32)
    prior = prior if isinstance(prior, np.ndarray) else prior * (bin_totals > 0).astype(np.float32)
    odds: FloatArray = (prior + sigma * counts / reference) / (1 + sigma * totals)
    return odds


def compute_hybrid_scores(counts: FloatArray) -> FloatArray:
    """Return scores per environment, with the soluble odds as the prior of membrane odds."""
    soluble = compute_odds(counts[0], 1, SIPPL_SIGMA)
    return _convert_odds_to_scores(
        np.stack([soluble, *(compute_odds(table, soluble, HYBRID_SIGMA) for table in counts[1:])])
    )


def compute_torsion_scores(counts: FloatArray) -> FloatArray:
    """Return scores of `counts`, (..., φ, ψ), relative to uniform angles and to all types.

    The second is the paper's score, which does not penalize angles that are rare for all amino
    acids.
    """
    blurred = gaussian_filter(counts, _TORSION_SIGMA_BINS, mode="wrap", axes=(-2, -1))
    by_bin = blurred.reshape(-1, ANGLE_BINS**2)
    relative_density = by_bin.sum(axis=0) / max(by_bin.sum(axis=0).mean(), _EPSILON)
    published = compute_odds(counts.reshape(by_bin.shape), 1, SIPPL_SIGMA)
    odds = np.stack([compute_odds(by_bin, 1, SIPPL_SIGMA) * relative_density, published])
    return _convert_odds_to_scores(odds).reshape(2, *counts.shape)


def assign_torsion_groups(counts: FloatArray) -> IntArray:
    """Return (3, types): each amino acid's group as previous, central and next residue.

    Types are merged to minimize the loss of information about the central φ/ψ (Solis & Rackovsky
    2006).
    """
    groups = np.zeros((3, len(counts)), np.int8)
    for position, group_count in enumerate(TORSION_GROUP_COUNTS):
        histograms = counts.sum(axis=tuple({0, 1, 2} - {position})).reshape(len(counts), -1)
        for group, members in enumerate(
            _merge_histograms(histograms.astype(np.float64), group_count)
        ):
            groups[position, list(members)] = group
    return groups


def _merge_histograms(histograms: FloatArray, group_count: int) -> list[tuple[int, ...]]:
    """Greedily merge `histograms` into `group_count` groups with the smallest entropy increase."""

    def compute_entropy(members: tuple[int, ...]) -> float:
        if members not in entropies:
            merged = histograms[list(members)].sum(axis=0)
            entropies[members] = float(
                xlogy(merged.sum(), merged.sum()) - xlogy(merged, merged).sum()
            )
        return entropies[members]

    entropies: dict[tuple[int, ...], float] = {}
    groups: list[tuple[int, ...]] = [(index,) for index in range(len(histograms))]
    while len(groups) > group_count:
        a, b = min(
            combinations(groups, 2),
            key=lambda pair: compute_entropy(pair[0] + pair[1]) - sum(map(compute_entropy, pair)),
        )
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    return groups


def _compute_rarity(counts: FloatArray) -> FloatArray:
    """Return −ln of each type's smoothed density over two angles, relative to its peak."""
    density = gaussian_filter(counts, sigma=(0, 0.7, 0.7), mode="wrap")
    peak = np.maximum(density.max(axis=(1, 2), keepdims=True), _EPSILON)
    rarity: FloatArray = -np.log(density / peak + np.float32(_MIN_RELATIVE_DENSITY))
    return rarity


def _convert_odds_to_scores(odds: FloatArray) -> FloatArray:
    score: FloatArray = -np.log(
        np.clip(odds, np.exp(-MAX_POTENTIAL_SCORE), np.exp(MAX_POTENTIAL_SCORE)), dtype=np.float32
    )
    return score


def _round_to_int8(scores: FloatArray) -> NDArray[np.int8]:
    units: NDArray[np.int8] = np.rint(scores / PAIR_SCORE_UNIT).astype(np.int8)
    return units
