"""Measure how perturbations, side-chain truncation and unfolding change the score.

The membrane is located again for every perturbed copy, as for an input file.
"""

from collections import defaultdict

import numpy as np
from held_out_data import (
    build_argument_parser,
    list_fold_entries,
    predict_lddt,
    print_table,
)
from held_out_perturbations import HELD_OUT_PERTURBATIONS

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model
from valdb.structure.lddt import lddt
from valdb.training import perturbations

GAIN_THRESHOLD = 0.002
MAX_RESIDUES = 1200
SEGMENT_LENGTH = 20
DIRECTORIES = ("xray", "membrane", "em", "register")


def shift_register(structure, library, rng):
    is_selected, shift = (
        perturbations.sample_segment(structure, rng, 8, 30),
        rng.choice([-4, -2, -1, 1, 2, 3]),
    )
    return perturbations.shift_register(structure, is_selected, shift, library)[0]


def sample_entries(arguments, rng):
    """Yield (structure, scores) for `arguments.entry_count` random entries per directory."""
    for directory in DIRECTORIES:
        sampled_count = 0
        for path in rng.permutation(list_fold_entries(arguments, directory)):
            structure = valdb.read(path)
            if (
                sampled_count < arguments.entry_count
                and 3 * SEGMENT_LENGTH <= len(structure) <= MAX_RESIDUES
            ):
                scores = predict_lddt(structure, arguments.model)
                if np.isfinite(scores).mean() > 0.9:
                    sampled_count += 1
                    yield structure, scores


def print_perturbations(originals, perturbation_functions, title, model, rng):
    library, changes = load_model(model).parameters.rotamer_library, defaultdict(list)
    for structure, original_scores in originals:
        for perturb in perturbation_functions:
            change = np.nanmean(predict_lddt(perturb(structure, library, rng), model)) - np.nanmean(
                original_scores
            )
            changes[perturb.__name__.replace("_", " ")].append(change)
    changes["all"] = np.concatenate(list(changes.values()))
    table_rows = [
        [
            name,
            len(deltas),
            f"{np.mean(deltas):+.3f}",
            np.sum(np.greater(deltas, GAIN_THRESHOLD)),
            f"{max(deltas):+.3f}",
        ]
        for name, deltas in changes.items()
    ]
    print_table(
        title, ["", "copies", "mean change", f"gain over {GAIN_THRESHOLD}", "maximum"], table_rows
    )


def print_truncations(originals, model, rng):
    library, segment_changes, entry_mean_changes, is_shifted_lower = (
        load_model(model).parameters.rotamer_library,
        [],
        [],
        [],
    )
    for structure, original_scores in originals * 3:
        is_selected = perturbations.sample_segment(
            structure, rng, SEGMENT_LENGTH, SEGMENT_LENGTH
        ) & np.isfinite(original_scores)
        if is_selected.sum() < SEGMENT_LENGTH or structure.missing_atoms[is_selected].any():
            continue
        shifted, _ = perturbations.shift_register(
            structure, is_selected, rng.choice(perturbations.REGISTER_SHIFT_SIZES), library
        )
        unshifted, shifted = (
            predict_lddt(perturbations.truncate_residues(variant, is_selected), model)
            for variant in (structure, shifted)
        )
        segment_changes.append((unshifted - original_scores)[is_selected].mean())
        entry_mean_changes.append(np.nanmean(unshifted - original_scores))
        is_shifted_lower.append(shifted[is_selected].mean() < unshifted[is_selected].mean())
    print(
        f"\n{len(segment_changes)} segments of {SEGMENT_LENGTH} truncated to Cβ change by "
        f"{np.mean(segment_changes):+.3f}; "
        f"{np.sum(np.greater(segment_changes, 0))} increase, "
        f"by at most {max(segment_changes):.3f}, and the entry's "
        f"mean by at most {max(entry_mean_changes):.4f}. "
        f"Shifted and truncated: {np.mean(is_shifted_lower):.0%} lower."
    )


def print_straight_helices(paths, model):
    library, rows = load_model(model).parameters.rotamer_library, []
    for structure in map(valdb.read, paths):
        helix = perturbations.build_straight_helix(structure, library)
        membrane = locate(helix)
        scores = predict_lddt(helix, model, membrane)
        soluble_scores = predict_lddt(helix, model, locate(helix, "none"))
        means = map(np.nanmean, (scores, soluble_scores, lddt(helix, structure).residues))
        rows.append([membrane.placement is not None, *means])
    has_membrane, mean_score, soluble_score, true_lddt = np.array(rows).T
    print(
        f"\n{len(rows)} soluble chains as one straight helix score {mean_score.mean():.2f}, with a "
        f"true lDDT of {true_lddt.mean():.2f}. {has_membrane.sum():.0f} get a membrane, which adds "
        f"at most {np.max(mean_score - soluble_score):.3f}."
    )


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--entry-count", type=int, default=16, help="entries per directory")
    arguments = parser.parse_args()
    model, rng = arguments.model, np.random.default_rng(0)
    originals = list(sample_entries(arguments, rng))
    print_perturbations(
        originals,
        (*perturbations.PERTURBATIONS, shift_register),
        "Perturbations used in training",
        model,
        rng,
    )
    print_perturbations(originals, HELD_OUT_PERTURBATIONS, "Held-out perturbations", model, rng)
    print_truncations(originals, model, rng)
    print_straight_helices(list_fold_entries(arguments, "xray")[::4], model)


if __name__ == "__main__":
    main()
