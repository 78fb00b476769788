"""The five per-residue terms (after Studer et al. 2014, section 2.3). Lower potentials are better.

The solvation term scores amino acid s against the atom densities c around its side chain. The
densities are correlated, so a product of their odds would count evidence repeatedly. By Bayes's
rule the paper's p(c|s) / p(c) equals p(s|c) / p(s), and logistic regression gives p(s|c) jointly.
"""

from typing import NamedTuple

import numpy as np

from valdb.qmeanbrane import pair_potentials
from valdb.qmeanbrane.dimensions import (
    ANGLE_BINS,
    MAX_POTENTIAL_SCORE,
    ROTAMER_TYPE_COUNT,
    SOLVATION_INPUT_COUNT,
)
from valdb.qmeanbrane.geometry_penalties import lookup_torsion_rarity
from valdb.qmeanbrane.network import apply_linear_layer
from valdb.qmeanbrane.observations import Observations, bin_angles
from valdb.qmeanbrane.parameters import Potentials
from valdb.qmeanbrane.sites import compute_site_features, compute_softmax, sum_over_wells
from valdb.structure.arrays import FloatArray, IntArray

# Beyond these limits the score adds little information about lDDT.
MIN_SOLVATION_SCORE, MAX_SOLVATION_SCORE = -4.0, 2.5


# Added to the number of interactions, so that a mean over few of them stays near zero.
_ALL_ATOM_PSEUDOCOUNT, _CBETA_PSEUDOCOUNT = 10, 2


class QualityTerms(NamedTuple):
    values: FloatArray  # (residues, 5) in the order of TERM_NAMES; NaN where undefined
    published_values: FloatArray  # the same, with the paper's own solvation and torsion terms
    components: FloatArray  # (residues, n): their parts, for the network; 0 where undefined
    site_features: FloatArray  # inputs of the solvation term and the sequence profile


def compute_solvation_term(
    observations: Observations, sites: FloatArray, potentials: Potentials
) -> FloatArray:
    """Return each residue's clipped -ln(p(s|c) / p(s)); NaN for a nonstandard residue."""
    probability = sum_over_wells(
        predict_rotamer_types(potentials.solvation, sites, observations.environment)
    )
    types = observations.lookup_type
    score = potentials.background[types] - np.log(probability[np.arange(len(types)), types])
    return np.where(
        observations.is_standard, np.clip(score, MIN_SOLVATION_SCORE, MAX_SOLVATION_SCORE), np.nan
    )


def predict_rotamer_types(
    tables: FloatArray, sites: FloatArray, environment: IntArray
) -> FloatArray:
    """Return rotamer type probabilities. `tables` is (environments, inputs + 1, rotamer types)."""
    logits = np.empty((len(sites), ROTAMER_TYPE_COUNT), np.float32)
    for index, table in enumerate(tables):
        is_member = environment == index
        logits[is_member] = apply_linear_layer(sites[is_member, :SOLVATION_INPUT_COUNT], table)
    return compute_softmax(logits)


def compute_terms(observations: Observations, potentials: Potentials) -> QualityTerms:
    """Return the terms of each residue of `observations` under `potentials`."""
    all_atom, all_atom_parts = _compute_all_atom_term(observations, potentials)
    cbeta, cbeta_parts = _compute_cbeta_term(observations, potentials)
    crowding, crowding_parts = _compute_neighbor_count_term(observations, potentials)
    sites = compute_site_features(observations)
    solvation = compute_solvation_term(observations, sites, potentials)
    torsion, torsion_by_type = _compute_torsion_terms(observations, potentials)
    # Use the worst scores: with NaN, deleting one atom would remove a bad residue from the means.
    lacks_backbone = observations.structure.lacks_backbone
    solvation[lacks_backbone], torsion[lacks_backbone] = MAX_SOLVATION_SCORE, MAX_POTENTIAL_SCORE
    exposure = observations.surface.relative_area
    components = [
        *(all_atom_parts, cbeta_parts, crowding_parts, solvation, torsion, torsion_by_type),
        lookup_torsion_rarity(observations, observations.phi_psi, potentials.backbone),
    ]
    return QualityTerms(
        np.column_stack([all_atom, cbeta, solvation, torsion, exposure]).astype(np.float32),
        np.column_stack([all_atom, cbeta, crowding, torsion_by_type, exposure]).astype(np.float32),
        np.nan_to_num(np.column_stack(components).astype(np.float32), copy=False),
        sites,
    )


def _compute_all_atom_term(
    observations: Observations, potentials: Potentials
) -> tuple[FloatArray, FloatArray]:
    sums, counts = (
        np.column_stack([observations.sum_backbone_and_side_chain(shell) for shell in shells])
        for shells in pair_potentials.score_pairs(
            pair_potentials.collect_atom_points(observations), potentials.all_atom
        )
    )
    return _average_over_shells(sums, counts), np.hstack(
        [sums / (counts + _ALL_ATOM_PSEUDOCOUNT), np.sqrt(counts)]
    )


def _compute_cbeta_term(
    observations: Observations, potentials: Potentials
) -> tuple[FloatArray, FloatArray]:
    points = pair_potentials.collect_cbeta_points(observations)
    sums, counts = np.zeros((2, len(observations.structure), pair_potentials.SHELL_COUNT))
    rows = points.search.groups.residue
    sums.T[:, rows], counts.T[:, rows] = pair_potentials.score_pairs(points, potentials.cbeta)
    term = _average_over_shells(sums[:, :-1], counts[:, :-1])  # the far shell only adds noise
    return term, np.hstack([sums / (counts + _CBETA_PSEUDOCOUNT), counts])


def _compute_neighbor_count_term(
    observations: Observations, potentials: Potentials
) -> tuple[FloatArray, FloatArray]:
    atoms, cells = observations.neighbor_count_bins
    scores = potentials.crowding[cells]
    sums, counts = (
        observations.sum_backbone_and_side_chain(values, atoms)
        for values in (scores, np.ones_like(scores))
    )
    return _average_over_shells(sums, counts), sums / np.maximum(counts, 1)


def _compute_torsion_terms(observations: Observations, potentials: Potentials) -> FloatArray:
    """Return (2, residues) scores, relative to uniform φ/ψ and to the φ/ψ of all amino acids."""
    residues, types = observations.triplets
    groups = potentials.torsion_groups[np.arange(3), types]
    torsion = np.full((len(potentials.torsion), len(observations.structure)), np.nan)
    angles = bin_angles(observations.phi_psi[residues], ANGLE_BINS)
    torsion[:, residues] = potentials.torsion[:, *groups.T, *angles.T]
    return torsion


def _average_over_shells(sums: FloatArray, counts: FloatArray) -> FloatArray:
    """Return each residue's mean score per interaction; NaN if it has no interactions."""
    total = counts.sum(axis=1)
    mean: FloatArray = sums.sum(axis=1) / np.where(total > 0, total, np.nan)
    return mean
