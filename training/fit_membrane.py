"""Fit the membrane screen, classifier and calibration, and write them into the package.

Usage: python training/fit_membrane.py DATA TABLES

DATA contains the directories membrane/ and xray/, and TABLES contains membrane.tsv.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from membrane_examples import SCREEN_SHAPE, assign_families, read_examples
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from valdb.membrane.bilayer import TRANSFER_ENERGY
from valdb.membrane.classification import NO_MEMBRANE, TRANSMEMBRANE_CLASSES
from valdb.membrane.parameters import MembraneParameters
from valdb.membrane.refinement import (
    ATOM_GROUP,
    PROFILE_BASIS,
    TILT_RADIUS,
    build_transfer_profiles,
    build_weighted_atoms,
    evaluate_slab_energy,
)
from valdb.membrane.slab_features import FEATURE_SIGNS
from valdb.structure.amino_acids import HAS_ATOM, RESIDUE_TYPES

OUTPUT_PATH = Path(__file__).parents[1] / "valdb" / "membrane" / "parameters.json"

# Sample weights in the classifier; a membrane entry has 1.
CHAIN_WEIGHT = 0.15
SOLUBLE_WEIGHT = 0.5
# Log odds against an example's label, at which it is excluded from fitting the screen.
MAX_CONTRARY_LOG_ODDS = 2.0
SCREEN_MARGIN = 2.0  # log odds: the screen rejects only clearly soluble proteins
SCREEN_ROUND_COUNT = 4

MIN_WIDTH_QUANTILE = 0.05  # quantile of a class's widths that is used as its minimum width
CALIBRATION_STEP_COUNT = 8
TRANSFER_RIDGE = 1000
SLAB_WEIGHTS = np.array([2, 2, 1, 2])  # of the absolute errors in tilt, offset and half width
INITIAL_PRIORS = np.array(
    [[[-3.5, 1, 2], [-2.3, 1, 0], [0, 1, 0], [half_width, 0, 0]] for half_width in (15.0, 11.5)]
)


def fit_membrane_parameters(examples):
    examples = [example for example in examples if not example.is_misplaced]
    classifier = fit_classifier(examples)
    entries = [example for example in examples if example.source == "membrane"]
    widths = [
        [example.width for example in entries if example.membrane_class == name]
        for name in TRANSMEMBRANE_CLASSES
    ]
    min_widths = np.array(
        [np.nanquantile(class_widths, MIN_WIDTH_QUANTILE) for class_widths in widths]
    )
    return MembraneParameters(
        fit_screen(examples, classifier), classifier, *fit_calibration(entries), min_widths
    )


def fit_logistic_regression(features, labels, weights, ridge, signs=0):
    """Return the coefficients. The last feature is the unpenalized constant; `signs` are bounds."""
    mean, standard_deviation = features[:, :-1].mean(axis=0), features[:, :-1].std(axis=0) + 1e-6
    scaled = np.column_stack([(features[:, :-1] - mean) / standard_deviation, features[:, -1]])
    penalty = np.append(ridge / standard_deviation**2, 0)

    def compute_loss(coefficients):
        log_odds = scaled @ coefficients
        value = (
            weights @ (np.logaddexp(0, log_odds) - labels * log_odds)
            + penalty @ coefficients**2 / 2
        )
        return value, scaled.T @ (weights * (expit(log_odds) - labels)) + penalty * coefficients

    signs = np.append(np.broadcast_to(signs, len(mean)), 0)
    bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    coefficients = minimize(
        compute_loss, np.zeros(len(signs)), jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    slopes = coefficients[:-1] / standard_deviation
    return np.append(slopes, coefficients[-1] - slopes @ mean)


def fit_classifier(examples):
    coefficients = []
    for class_index, name in enumerate(TRANSMEMBRANE_CLASSES):
        rows = [
            (slab_features, example.membrane_class == name, example.source == "chain")
            for example in examples
            for candidate_class_index, slab_features in example.slab_features
            if candidate_class_index == class_index
            and example.membrane_class in (name, NO_MEMBRANE)
        ]
        features, is_positive, is_single_chain = map(np.array, zip(*rows, strict=True))
        weights = np.where(is_positive, np.where(is_single_chain, CHAIN_WEIGHT, 1), SOLUBLE_WEIGHT)
        coefficients.append(
            fit_logistic_regression(
                features, is_positive, weights, features[:, :-1].var(axis=0) / 4, FEATURE_SIGNS
            )
        )
    return np.array(coefficients)


def fit_screen(examples, classifier):
    """Fit the screen weights, alternating best-patch selection and logistic regression."""
    family_sizes = Counter(example.family for example in examples)
    log_odds = {
        example: max(
            classifier[class_index] @ slab_features
            for class_index, slab_features in example.slab_features
        )
        for example in examples
    }
    soluble = [
        example
        for example in examples
        if example.membrane_class == NO_MEMBRANE and log_odds[example] < MAX_CONTRARY_LOG_ODDS
    ]
    initial_values = np.zeros(SCREEN_SHAPE)
    initial_values[
        np.isin(RESIDUE_TYPES, ["ALA", "ILE", "LEU", "MET", "PHE", "TRP", "TYR", "VAL"]), -1
    ] = 1
    initial_values[np.isin(RESIDUE_TYPES, ["ARG", "ASP", "GLU", "LYS"]), -1] = -1
    class_weights = []
    for class_index, name in enumerate(TRANSMEMBRANE_CLASSES):
        positives = [
            example
            for example in examples
            if example.membrane_class == name and log_odds[example] > -MAX_CONTRARY_LOG_ODDS
        ]
        weights, decoys = initial_values.ravel(), []
        for round_number in range(1, SCREEN_ROUND_COUNT + 1):
            patches = [
                _select_best_patch(example.patches[class_index, example.is_in_slab], weights)
                for example in positives
            ]
            decoys += [
                _select_best_patch(example.patches[class_index], weights) for example in soluble
            ]
            features = np.column_stack([patches + decoys, np.ones(len(patches + decoys))])
            sample_weights = [
                3 / np.sqrt(family_sizes[example.family]) for example in positives
            ] + [1 / round_number] * len(decoys)
            labels = np.arange(len(features)) < len(positives)
            *weights, intercept = fit_logistic_regression(
                features, labels, np.array(sample_weights), 1 / 400
            )
            weights = np.array(weights)
        class_weights.append(weights.reshape(SCREEN_SHAPE) / (-intercept - SCREEN_MARGIN))
    return np.array(class_weights)


def _select_best_patch(patches, weights):
    return patches[np.argmax(patches @ weights.astype(np.float32))]


def fit_calibration(entries):
    """Minimize absolute slab errors by Gauss–Newton, regularized toward the paper's energy."""
    published_energies = np.bincount(ATOM_GROUP[HAS_ATOM], TRANSFER_ENERGY[HAS_ATOM]) / np.bincount(
        ATOM_GROUP[HAS_ATOM]
    )
    transfer = np.outer(published_energies, [0, 1, 0])
    initial_values = np.append(transfer, INITIAL_PRIORS)
    ridge = np.append(
        np.repeat(TRANSFER_RIDGE / np.abs(published_energies), len(PROFILE_BASIS)),
        np.ones(INITIAL_PRIORS.size),
    )

    def unpack_parameters(values):
        transfer_values, prior_values = np.split(values, [transfer.size])
        return transfer_values.reshape(transfer.shape), prior_values.reshape(INITIAL_PRIORS.shape)

    family_sizes = Counter(entry.family for entry in entries)
    opm_slabs = np.array([_compute_opm_slab(entry) for entry in entries])
    is_known = np.isfinite(opm_slabs)
    sample_weights = np.outer(
        [family_sizes[entry.family] ** -0.25 for entry in entries], SLAB_WEIGHTS
    )[is_known]
    values = initial_values.copy()
    for _ in range(CALIBRATION_STEP_COUNT):
        current_transfer, priors = unpack_parameters(values)
        profiles = build_transfer_profiles(current_transfer)
        slabs, jacobians = zip(
            *(_compute_slab_and_jacobian(example, profiles, priors) for example in entries),
            strict=True,
        )
        errors, jacobian = (np.array(slabs) - opm_slabs)[is_known], np.array(jacobians)[is_known]
        weighted = jacobian.T * sample_weights / np.hypot(errors, 0.4)
        hessian = weighted @ jacobian + np.diag(ridge)
        values -= 0.7 * np.linalg.solve(
            hessian, weighted @ errors + ridge * (values - initial_values)
        )
    return unpack_parameters(values)


def _compute_opm_slab(entry):
    """Return OPM's bilayer in the frame of `entry.placement`, with NaN for unknown values."""
    if not entry.is_oriented:
        return [np.nan, np.nan, np.nan, entry.width / 2]
    x, y, z = entry.placement.axes[:, 2]
    return [
        TILT_RADIUS * x / z,
        TILT_RADIUS * y / z,
        -np.sign(z) * entry.placement.center[2],
        entry.width / 2,
    ]


def _compute_slab_and_jacobian(entry, profiles, priors):
    """Return the refined slab of `entry` and its Jacobian with respect to the parameters."""
    calibration, class_index = entry.calibration, entry.calibration.class_index
    atoms, restraints = calibration.atoms, calibration.compute_restraints(priors[class_index])
    slab = calibration.fit_slab(profiles, priors[class_index])

    def evaluate_system(atoms, profiles, restraints):
        system = np.empty((4, 5))
        evaluate_slab_energy(atoms, profiles, restraints, slab, system)
        return system

    grad_transfer = []
    for group in range(len(profiles)):
        rows = np.flatnonzero(atoms.profile_index == group)
        group_atoms = build_weighted_atoms(atoms.xyz[:, rows], atoms.weight[rows])
        grad_transfer += [
            evaluate_system(group_atoms, basis[None], 0 * restraints)[:, 4]
            for basis in PROFILE_BASIS
        ]
    tilt_a, tilt_b, offset, width = np.diag(2 * restraints[1] * (slab - restraints[0]))
    forces = np.array([tilt_a + tilt_b, offset, width, [0, 0, 0, -2 * restraints[1, 3]]])
    grad_priors = np.zeros((*priors.shape, 4))
    grad_priors[class_index] = forces[:, None] * calibration.prior_features[:, None]
    hessian = evaluate_system(atoms, profiles, restraints)[:, :4] + 0.02 * np.eye(4)
    return slab, -np.linalg.solve(hessian, np.vstack([grad_transfer, grad_priors.reshape(-1, 4)]).T)


def main(data_directory, tables_directory):
    examples = read_examples(data_directory, tables_directory)
    assign_families(examples)
    counts = Counter(f"{example.source}, {example.membrane_class}" for example in examples)
    OUTPUT_PATH.write_text(fit_membrane_parameters(examples).to_json(dict(sorted(counts.items()))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
