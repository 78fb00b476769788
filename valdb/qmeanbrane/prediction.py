"""Prediction of per-residue lDDT from the terms, by the network, linear or paper model.

The linear models have one set of weights per amino acid (Studer et al. 2014, section 2.7).
"""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from valdb.membrane import MembraneEmbedding
from valdb.qmeanbrane import network
from valdb.qmeanbrane.descriptors import compute_descriptors
from valdb.qmeanbrane.dimensions import TERM_NAMES
from valdb.qmeanbrane.docking_penalty import compute_docking_penalties
from valdb.qmeanbrane.geometry_penalties import compute_geometry_penalties
from valdb.qmeanbrane.graph import build_residue_graph
from valdb.qmeanbrane.helix_penalty import apply_helix_penalty
from valdb.qmeanbrane.interfaces import (
    InterfaceRow,
    list_interface_rows,
    measure_interfaces,
    predict_interface_quality,
)
from valdb.qmeanbrane.observations import Observations, build_assembly_context, build_observations
from valdb.qmeanbrane.parameters import (
    PAPER_MODEL,
    Potentials,
    ProfileWeights,
    QualityModel,
    RotamerLibrary,
)
from valdb.qmeanbrane.sequence_profile import compute_profile_features
from valdb.qmeanbrane.smoothing import ChainSmoother, GaussianSmoother
from valdb.qmeanbrane.terms import QualityTerms, compute_terms
from valdb.structure.arrays import FloatArray, IntArray

_THREADPOOL_CONTROLLER = ThreadpoolController()


def compute_term_bits(column_count: int) -> IntArray:
    """Return the bit of each smoothed column's term. A subset of terms is a mask of these bits."""
    bits: IntArray = 1 << np.arange(column_count) % len(TERM_NAMES)
    return bits


def smooth_terms(
    terms: FloatArray, smoothers: Sequence[GaussianSmoother | ChainSmoother]
) -> FloatArray:
    """Return `terms` smoothed by each of `smoothers`. Means ignore NaN; NaN inputs stay NaN."""
    is_defined = ~np.isnan(terms)
    values, weights = np.nan_to_num(terms), is_defined.astype(np.float32)
    return np.hstack(
        [
            smoother.smooth(values) / np.where(is_defined, smoother.smooth(weights), np.nan)
            for smoother in smoothers
        ]
    )


def predict_with_linear_model(
    weights: FloatArray, smoothed: FloatArray, environment: IntArray | int, residue_type: IntArray
) -> FloatArray:
    """Return lDDT from the output of `smooth_terms`, using each residue's non-NaN terms.

    `weights` is (environments, amino acids, term subsets, columns + 1), with the intercept last.
    """
    subset = np.bitwise_or.reduce(
        ~np.isnan(smoothed) * compute_term_bits(smoothed.shape[1]), axis=1
    )
    selected = weights[environment, residue_type, subset]
    predicted: FloatArray = (
        np.einsum("ij,ij->i", np.nan_to_num(smoothed), selected[:, :-1]) + selected[:, -1]
    )
    return np.clip(predicted, 0, 1)


def score_assembly(
    embedding: MembraneEmbedding, model: QualityModel
) -> tuple[IntArray, FloatArray, list[InterfaceRow]]:
    """Return the deposited rows of `embedding`, their values, and its interfaces.

    The values are (rows, 7): the five terms, the docking penalty and the score.
    """
    context, deposited = build_assembly_context(embedding), embedding.oligomer.deposited
    bilayer, parameters = (embedding.membrane_class, embedding.placement), model.parameters
    observations = build_observations(
        context.structure, context.source_residue, *bilayer, parameters.rotamer_library
    )
    chain_lengths = np.bincount(deposited.chain)[context.source_chain]
    interfaces = measure_interfaces(observations, chain_lengths, parameters.potentials.all_atom)
    quality: FloatArray = np.full(len(interfaces.area), np.nan)
    penalties: FloatArray = np.zeros(len(chain_lengths))
    if parameters.networks and parameters.networks.interface:
        quality = predict_interface_quality(parameters.networks.interface, interfaces)
        penalties = compute_docking_penalties(
            deposited, context.source_chain, interfaces.chains, quality
        )
    terms, scores = predict_quality(observations, model, penalties)
    values = np.column_stack([terms, penalties[context.structure.chain], scores])
    interface_rows = list_interface_rows(context, interfaces, quality)
    return context.deposited_rows, values[context.scored_rows], interface_rows


def predict_quality(
    observations: Observations, model: QualityModel, docking_penalties: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (residues, 5) terms and the lDDT that `model` predicts for each residue.

    `docking_penalties` has one value per chain. The linear models ignore it.
    """
    # Multithreaded BLAS changes rounding, and these matrices are too small to benefit from it.
    with _THREADPOOL_CONTROLLER.limit(limits=1, user_api="blas"):
        return _predict_with_model(observations, model, docking_penalties)


def smooth_published_terms(observations: Observations, terms: QualityTerms) -> FloatArray:
    return smooth_terms(
        terms.published_values[observations.source_residue], [observations.spatial_smoother]
    )


def smooth_terms_multiscale(observations: Observations, terms: QualityTerms) -> FloatArray:
    return smooth_terms(terms.values[observations.source_residue], observations.smoothers)


def build_network_inputs(
    observations: Observations,
    terms: QualityTerms,
    profile: ProfileWeights,
    potentials: Potentials,
    library: RotamerLibrary,
    docking_penalties: FloatArray,
) -> network.NetworkInputs:
    """Return the features, penalties and graph of the nodes of `observations`."""
    profile_features = compute_profile_features(
        observations, terms.site_features, profile, potentials.background
    )
    features = np.hstack([terms.components, compute_descriptors(observations), profile_features])
    graph = build_residue_graph(observations)
    return network.NetworkInputs(
        features[graph.node_residue],
        compute_geometry_penalties(observations, potentials, library)[graph.node_residue],
        docking_penalties.astype(np.float32)[graph.chain[graph.node_residue]],
        graph,
    )


def _predict_with_model(
    observations: Observations, model: QualityModel, docking_penalties: FloatArray
) -> tuple[FloatArray, FloatArray]:
    parameters, types = model.parameters, observations.lookup_type
    terms = compute_terms(observations, parameters.potentials)
    if model.label == PAPER_MODEL:
        smoothed = smooth_published_terms(observations, terms)
        return terms.published_values, predict_with_linear_model(
            parameters.paper, smoothed, 0, types
        )
    if parameters.networks is None:
        smoothed = smooth_terms_multiscale(observations, terms)
        return terms.values, predict_with_linear_model(
            parameters.linear, smoothed, observations.environment, types
        )
    profile, weights = parameters.networks.profile, parameters.networks.network
    inputs = build_network_inputs(
        observations,
        terms,
        profile,
        parameters.potentials,
        parameters.rotamer_library,
        docking_penalties,
    )
    quality = network.predict_with_network(weights, inputs)
    return terms.values, apply_helix_penalty(quality, inputs.graph)
