"""Measure the precision, recall and false-positive rate of low-quality segments."""

from collections import defaultdict

import numpy as np
from held_out_data import (
    LOW_LDDT_THRESHOLD,
    add_plddt,
    build_argument_parser,
    iter_labeled_models,
    list_fold_entries,
    predict_lddt,
    print_table,
    read_plddt,
    read_tsv,
)

import valdb
from valdb.qmeanbrane.scoring import LOW_QUALITY_THRESHOLD, find_low_quality_segments

THRESHOLDS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75)
HIGH_PLDDT = 70
MAX_MEMBRANE_RESOLUTION = 2.5  # Å


def build_segment_mask(structure, predicted, threshold):
    is_flagged = np.zeros(len(structure), bool)
    for first, last, _ in find_low_quality_segments(predicted, structure.segment_index, threshold):
        is_flagged[first : last + 1] = True
    return is_flagged


def format_precision_recall(members, threshold):
    """Return the per-residue precision and recall at `threshold`, as text."""
    is_flagged = np.concatenate(
        [build_segment_mask(example.structure, scores, threshold) for example, scores in members]
    )
    true_lddt = np.concatenate([example.lddt for example, _ in members])
    true_positive_count = np.sum(is_flagged & (true_lddt < LOW_LDDT_THRESHOLD))
    flagged_count = max(np.sum(is_flagged & np.isfinite(true_lddt)), 1)
    return (
        f"{true_positive_count / flagged_count:.0%}, "
        f"{true_positive_count / max(np.sum(true_lddt < LOW_LDDT_THRESHOLD), 1):.0%}"
    )


def format_false_positive_rates(members, threshold):
    is_flagged = [build_segment_mask(structure, scores, threshold) for structure, scores in members]
    return (
        f"{np.concatenate(is_flagged).mean():.2%}, "
        f"{np.mean([mask.any() for mask in is_flagged]):.0%}"
    )


def print_confident_errors(members):
    """Print how many wrong residues with a high pLDDT lie in a low-quality segment."""
    is_flagged = np.concatenate(
        [
            build_segment_mask(example.structure, scores, LOW_QUALITY_THRESHOLD)[
                (plddt > HIGH_PLDDT) & (example.lddt < LOW_LDDT_THRESHOLD)
            ]
            for example, scores in members
            if (plddt := read_plddt(example)) is not None
        ]
    )
    print(
        f"\n{is_flagged.sum()} of {len(is_flagged)} wrong residues with pLDDT over "
        f"{HIGH_PLDDT} are in a segment."
    )


def main():
    arguments = build_argument_parser(__doc__).parse_args()
    groups = defaultdict(list)
    for example in iter_labeled_models(arguments):
        quality = predict_lddt(example.structure, arguments.model, example.membrane)
        member = example, add_plddt(example, quality, arguments.model)
        for group in (
            "all models",
            "built" if example.group.startswith("built") else example.group,
        ):
            groups[group].append(member)
    header = [
        "",
        "count",
        *(
            f"**{threshold}**" if threshold == LOW_QUALITY_THRESHOLD else threshold
            for threshold in THRESHOLDS
        ),
    ]
    print_table(
        f"Precision and recall of low-quality segments, for lDDT under {LOW_LDDT_THRESHOLD}",
        header,
        [
            [
                group_name,
                len(group_members),
                *(format_precision_recall(group_members, threshold) for threshold in THRESHOLDS),
            ]
            for group_name, group_members in sorted(groups.items())
        ],
    )
    print_confident_errors(groups["all models"])
    high_resolution_entries = {
        row["entry"]
        for row in read_tsv(arguments.tables / "membrane.tsv")
        if float(row["resolution"] or "inf") <= MAX_MEMBRANE_RESOLUTION
    }
    membrane_paths = [
        path
        for path in list_fold_entries(arguments, "membrane")
        if path.stem in high_resolution_entries
    ]
    table_rows = []
    for name, paths in (
        ("X-ray, 1.75 Å", list_fold_entries(arguments, "xray")),
        ("membrane", membrane_paths),
    ):
        members = [
            (example, predict_lddt(example, arguments.model)) for example in map(valdb.read, paths)
        ]
        table_rows.append(
            [
                name,
                len(members),
                *(format_false_positive_rates(members, threshold) for threshold in THRESHOLDS),
            ]
        )
    print_table(
        "False-positive rates in high-resolution structures: residues, entries", header, table_rows
    )


if __name__ == "__main__":
    main()
