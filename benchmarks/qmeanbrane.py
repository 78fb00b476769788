"""Measure how well the quality score predicts the lDDT of models from held-out families."""

import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from held_out_data import (
    LOW_LDDT_THRESHOLD,
    add_plddt,
    build_argument_parser,
    compute_roc_auc,
    iter_labeled_models,
    predict_lddt,
    print_table,
    read_plddt,
)

from valdb.membrane import SOLUBLE

MIN_RESIDUES = 10  # for a correlation within one model
# A shift that lowers its span's lDDT by less than this had a misaligned parent, and is skipped.
MIN_LDDT_LOSS = 0.05


def map_to_residues(structure, values):
    keys = zip(structure.residue_chain_name.tolist(), structure.number.tolist(), strict=True)
    return np.array([values.get(key, np.nan) for key in keys])


def run_voromqa(example):
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "scores")
        command = ["voronota-voromqa", "-i", example.path, "--output-residue-scores", output_path]
        subprocess.run(command, check=True, capture_output=True)
        rows = re.findall(r"c<(\w+)>r<(-?\d+)>\S* (\S+)", output_path.read_text())
    return map_to_residues(
        example.structure,
        {(chain_name, int(number)): float(value) for chain_name, number, value in rows},
    )


def select_evaluated_residues(example, predicted):
    """Return (predicted, true) lDDT; for a membrane protein, of core and interface residues."""
    is_evaluated = np.isfinite(example.lddt) & np.isfinite(predicted)
    if example.membrane.placement and not example.group.startswith(
        ("low-resolution", "public soluble")
    ):
        is_evaluated &= example.membrane.region != SOLUBLE
    return predicted[is_evaluated], example.lddt[is_evaluated]


def format_correlations(pairs):
    model_correlations = [
        np.corrcoef(predicted, true_lddt)[0, 1]
        for predicted, true_lddt in pairs
        if len(true_lddt) >= MIN_RESIDUES and np.ptp(predicted) > 0 and np.ptp(true_lddt) > 0
    ]
    return f"{np.corrcoef(np.hstack(pairs))[0, 1]:.3f} ({np.mean(model_correlations):.3f})"


def print_accuracy(title, groups, predictions, default_model):
    table_rows = []
    for group, members in sorted(groups.items()):
        pairs = {
            name: [
                select_evaluated_residues(example, scores_by_path[example.path])
                for example in members
                if example.path in scores_by_path
            ]
            for name, scores_by_path in predictions.items()
        }
        predicted, true_lddt = np.hstack(pairs[default_model])
        roc_auc = (
            f"{compute_roc_auc(predicted, true_lddt > LOW_LDDT_THRESHOLD):.3f}"
            if true_lddt.min() <= LOW_LDDT_THRESHOLD
            else ""
        )
        cells = [format_correlations(values) if values else "" for values in pairs.values()]
        table_rows.append(
            [group, len(members), *cells, roc_auc, f"{np.abs(predicted - true_lddt).mean():.3f}"]
        )
    print_table(title, ["", "models", *predictions, "ROC area", "mean error"], table_rows)


def print_shifts(examples, predicted):
    example_by_path, is_lower_by_group = (
        {example.path: example for example in examples},
        defaultdict(list),
    )
    for shifted in (example for example in examples if example.row.get("shift")):
        parent = example_by_path[shifted.path.with_name(shifted.row["parent"])]
        numbers = [example.structure.number for example in (parent, shifted)]
        span = np.arange(int(shifted.row["shift_first"]), int(shifted.row["shift_last"]) + 1)
        span = np.intersect1d(span, np.intersect1d(*numbers))
        in_parent_span, in_shifted_span = (np.isin(column, span) for column in numbers)
        if (
            np.nanmean(parent.lddt[in_parent_span]) - np.nanmean(shifted.lddt[in_shifted_span])
            >= MIN_LDDT_LOSS
        ):
            is_lower = (
                predicted[shifted.path][in_shifted_span].mean()
                < predicted[parent.path][in_parent_span].mean()
            )
            is_lower_by_group[shifted.group].append(is_lower)
    table_rows = [
        [group, len(flags), f"{np.mean(flags):.0%}"]
        for group, flags in sorted(is_lower_by_group.items())
    ]
    print_table(
        "A shifted helix or strand against the unshifted one", ["", "pairs", "lower"], table_rows
    )


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument(
        "--also", dest="other_models", nargs="*", default=["linear", "paper"], metavar="MODEL"
    )
    parser.add_argument("--voromqa", action="store_true", help="needs voronota; 14 ms per residue")
    arguments = parser.parse_args()
    examples, model = list(iter_labeled_models(arguments)), arguments.model
    predictions = {
        name: {
            example.path: predict_lddt(example.structure, name, example.membrane)
            for example in examples
        }
        for name in (model, *arguments.other_models)
    }
    examples_with_plddt = [example for example in examples if read_plddt(example) is not None]
    predictions["pLDDT"] = {
        example.path: read_plddt(example) / 100 for example in examples_with_plddt
    }
    predictions["quality_with_plddt"] = {
        example.path: add_plddt(example, predictions[model][example.path], model)
        for example in examples_with_plddt
    }
    if arguments.voromqa:
        examples_without_plddt = [
            example for example in examples if example.group.endswith("without pLDDT")
        ]
        predictions["VoroMQA"] = {
            example.path: run_voromqa(example) for example in examples_without_plddt
        }
    groups, programs = defaultdict(list), defaultdict(list)
    for example in examples:
        groups[example.group].append(example)
        if "program" in example.row:
            programs[example.row["program"]].append(example)
        if example.row.get("native_in_training") == "no" and read_plddt(example) is not None:
            groups["with pLDDT, new to the predictor"].append(example)
    print_accuracy("Pearson's r, pooled (mean within a model)", groups, predictions, model)
    frequent_programs = {
        program: members for program, members in programs.items() if len(members) >= 5
    }
    print_accuracy("Public soluble models by program", frequent_programs, predictions, model)
    print_shifts(examples, predictions[model])


if __name__ == "__main__":
    main()
