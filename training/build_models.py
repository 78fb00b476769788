"""Build homology models with ProMod3, to train the quality score on.

Run it with the Python that has ProMod3 (Debian: python3-promod3, libopenmm-plugins). It is seeded,
and resumes from its existing output when restarted.
"""

import argparse
import csv
import itertools
import multiprocessing
import resource
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import ost
from homology.alignments import find_related_templates
from homology.cases import COLUMNS, ModelingCase, build_case
from homology.modeller import HomologyModelBuilder
from homology.targets import read_targets, read_tsv

CPU_SECONDS_PER_CASE = 40
MAX_CASES_PER_FAMILY_PER_ROUND = 4
# A target without homologues is its own template once in this many rounds.
ROUNDS_PER_SELF_TEMPLATE_CASE = 3


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures", type=Path, help="directory of ENTRY.pdb assemblies")
    parser.add_argument("table", type=Path, help="TSV with entry, and class or residues")
    parser.add_argument("folds", type=Path, help="output of split_families.py")
    parser.add_argument(
        "output_directory", type=Path, help="directory for the models and models.tsv"
    )
    parser.add_argument("--helical", type=int, default=0, help="helical models to build")
    parser.add_argument("--barrel", type=int, default=0, help="barrel models to build")
    parser.add_argument("--soluble", type=int, default=0, help="soluble models to build")
    parser.add_argument("--seed", type=int, default=2014)
    return parser.parse_args()


def generate_cases(chains, membrane_class, seed):
    """Yield cases indefinitely. Each round covers every family, and large ones several times."""
    families = defaultdict(list)
    for chain in chains:
        if chain.membrane_class == membrane_class and (
            chain.can_model_as_monomer or chain.can_model_as_oligomer
        ):
            families[chain.family].append(chain)
    family_schedule = [
        name
        for name in sorted(families)
        for _ in range(min(1 + len(families[name]) // 4, MAX_CASES_PER_FAMILY_PER_ROUND))
    ]
    target_iterators = {name: itertools.cycle(members) for name, members in families.items()}
    get_templates = cache(lambda target: find_related_templates(target, chains))
    use_counts, first_labels = Counter(), {}
    for round_index in itertools.count():
        for index in np.random.default_rng([seed, round_index]).permutation(len(family_schedule)):
            rng = np.random.default_rng([seed, round_index, index])
            target = next(target_iterators[family_schedule[index]])
            if templates := get_templates(target):
                template = min(
                    templates,
                    key=lambda candidate: (use_counts[target, candidate], rng.random()),
                )
            elif (round_index + index) % ROUNDS_PER_SELF_TEMPLATE_CASE == 0:
                template = target
            else:
                continue
            use_counts[target, template] += 1
            label = f"{membrane_class[0]}{round_index:02}{index:03}"
            first_label = first_labels.setdefault((target, template), label)
            yield ModelingCase(label, target, template, first_label, rng)


def build_and_record_case(modeller, case, output_directory):
    """Build `case` and append its rows. Run in a child process: ProMod3 can crash or hang."""
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_PER_CASE, CPU_SECONDS_PER_CASE))
    rows = build_case(modeller, case, output_directory)
    with (output_directory / "models.tsv").open("a", newline="") as table:
        csv.DictWriter(table, COLUMNS, delimiter="\t", lineterminator="\n").writerows(rows)


def main():
    arguments = parse_arguments()
    output_directory = arguments.output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    table_path = output_directory / "models.tsv"
    if not table_path.exists():
        table_path.write_text("\t".join(COLUMNS) + "\n")
    failures_path = output_directory / "failed.txt"
    failures_path.touch()
    ost.PushVerbosityLevel(-1)
    chains = read_targets(arguments.structures, arguments.table, arguments.folds)
    modeller = HomologyModelBuilder()
    requested_counts = {
        "helical": arguments.helical,
        "barrel": arguments.barrel,
        "none": arguments.soluble,
    }
    case_iterators = {
        name: generate_cases(chains, name, arguments.seed) for name in requested_counts
    }
    finished_labels = {row["file"].split("_")[0] for row in read_tsv(table_path)} | set(
        failures_path.read_text().split()
    )
    while True:
        built_counts = Counter(row["class"] for row in read_tsv(table_path))
        unfinished = [
            name for name in requested_counts if built_counts[name] < requested_counts[name]
        ]
        if not unfinished:
            return
        least_complete_class = min(
            unfinished, key=lambda name: built_counts[name] / requested_counts[name]
        )
        case = next(
            case
            for case in case_iterators[least_complete_class]
            if case.label not in finished_labels
        )
        print(
            dict(built_counts),
            case.label,
            case.target.entry,
            "on",
            case.template.entry,
            file=sys.stderr,
            flush=True,
        )
        process = multiprocessing.get_context("fork").Process(
            target=build_and_record_case, args=(modeller, case, output_directory)
        )
        process.start()
        process.join()
        if process.exitcode != 0:
            with failures_path.open("a") as failures_file:
                print(case.label, file=failures_file)


if __name__ == "__main__":
    main()
