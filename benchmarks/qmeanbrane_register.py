"""Test whether register errors score below residues that agree with a better entry."""

from functools import cache

import numpy as np
from held_out_data import (
    build_argument_parser,
    compute_roc_auc,
    predict_lddt,
    print_table,
    read_tsv,
)

import valdb


def main():
    arguments = build_argument_parser(__doc__).parse_args()
    fold_by_name = {row["name"]: row["fold"] for row in read_tsv(arguments.work / "folds.tsv")}

    @cache
    def score_file(file):
        structure = valdb.read(arguments.data / file)
        return structure, predict_lddt(structure, arguments.model)

    def get_span_scores(row, spans):
        structure, predicted = score_file(row["file"])
        numbers = [number for first, last in spans for number in range(int(first), int(last) + 1)]
        is_selected = (structure.residue_chain_name == row["chain"]) & np.isin(
            structure.number, numbers
        )
        return fold_by_name[row["file"].split(".")[0]], predicted[
            is_selected & np.isfinite(predicted)
        ]

    shifted_segments = [
        get_span_scores(row, [(row["first"], row["last"])])
        for row in read_tsv(arguments.tables / "register_stretches.tsv")
        if row["file"].startswith("register/")
    ]
    agreeing_segments = [
        get_span_scores(row, [span.rsplit("-", 1) for span in row["agreeing"].split(",")])
        for row in read_tsv(arguments.tables / "register_chains.tsv")
    ]
    table_rows = []
    training_folds = set(fold_by_name.values()) - {arguments.fold, "test"}
    for name, folds in (
        (f"fold {arguments.fold}", {arguments.fold}),
        ("trained on", training_folds),
    ):
        errors, agreeing = (
            [scores for fold, scores in segments if fold in folds]
            for segments in (shifted_segments, agreeing_segments)
        )
        shifted_scores, agreeing_scores = np.concatenate(errors), np.concatenate(agreeing)
        roc_auc = compute_roc_auc(
            np.append(shifted_scores, agreeing_scores),
            np.arange(len(shifted_scores) + len(agreeing_scores)) >= len(shifted_scores),
        )
        table_rows.append(
            [
                name,
                len(errors),
                f"{shifted_scores.mean():.2f}",
                f"{agreeing_scores.mean():.2f}",
                f"{roc_auc:.3f}",
            ]
        )
    print_table(
        "Register errors", ["families", "segments", "shifted", "agreeing", "ROC area"], table_rows
    )


if __name__ == "__main__":
    main()
