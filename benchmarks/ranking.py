"""Measure the ranking of `valdb compare`: docking, tails, omissions, helices and noise."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from held_out_data import (
    build_argument_parser,
    iter_labeled_models,
    load_fold_families,
    print_table,
    read_plddt,
)
from qmeanbrane_interfaces import (
    MIN_CORRECT_LDDT,
    MOVES,
    iter_experimental_dimers,
    iter_predicted_dimers,
)
from scipy.spatial.transform import Rotation

import valdb
from valdb.checks.declarations import MIN_CONFIDENT_PLDDT
from valdb.qmeanbrane import load_model
from valdb.report.ranking import (
    ScoredModel,
    assign_ranks,
    compute_ranking_scores,
    rescore_model,
    trim_residues,
)
from valdb.structure.amino_acids import CB, C, O
from valdb.structure.assembly import make_deposited_assembly
from valdb.structure.contacts import compute_contacts
from valdb.structure.lddt import lddt
from valdb.structure.residue_mapping import NoCommonChainError
from valdb.structure.structure import get_slot_coordinates, replace_atoms, select_residues
from valdb.training import docking, perturbations

MAX_RESIDUES = 500
SEGMENT_LENGTH = 20
MIN_CONFIDENT_RESIDUES = 30
MIN_REFERENCE_COVERAGE = 0.6
DIFFERENCE_BIN_EDGES = (0, 0.005, 0.01, 0.02, 0.05, 1)


class RankingTrials:
    """Counts how often one model ranks above, with and below another, by the name of the trial."""

    def __init__(self, quality_model):
        self.quality_model = quality_model
        self.outcomes = defaultdict(list)

    def score_structure(self, structure, plddt=None):
        plddt = np.full(len(structure), np.nan) if plddt is None else plddt
        return rescore_model(ScoredModel(structure, None, plddt), self.quality_model)

    def compare_models(self, *models):
        """Return the first two models' difference in rank (1: above) and in total per residue."""
        scores = compute_ranking_scores(models, self.quality_model)
        ranks, residue_count = assign_ranks(scores), max(score.ordered_count for score in scores)
        difference = (scores[0].total - scores[1].total) / max(residue_count, 1)
        return np.sign(ranks[1] - ranks[0]), difference

    def record_trial(self, name, *models):
        self.outcomes[name].append(self.compare_models(*models)[0])

    def print_outcomes(self):
        rows = [
            [name, len(signs), *(signs.count(sign) for sign in (1, 0, -1))]
            for name, signs in self.outcomes.items()
        ]
        print_table("The first against the second", ["", "trials", "above", "tied", "below"], rows)


def keep_residues(model, is_kept):
    structure = replace(
        select_residues(model.structure, is_kept), assemblies=model.structure.assemblies
    )
    return structure, model.plddt[is_kept]


def build_omissions(model):
    """Return (structure, pLDDT) for copies of `model` without its worst parts, by description."""
    structure, positions = model.structure, np.arange(len(model.structure))
    order = np.argsort(model.quality)
    is_worst = np.isin(positions, order[: len(order) // 10])
    window_sums = np.convolve(np.nan_to_num(model.quality, nan=1), np.ones(SEGMENT_LENGTH), "valid")
    offset = positions - window_sums.argmin()
    atoms = np.argsort(-compute_contacts(structure).overlap * (structure.atom_slot > CB))[:10]
    residues, slots = structure.atom_residue[atoms], structure.atom_slot[atoms]

    def remove_atoms(residue, slot):
        xyz = get_slot_coordinates(structure)
        xyz[residue, slot] = np.nan
        return replace_atoms(structure, xyz), model.plddt

    return {
        "the worst residue": keep_residues(model, positions != order[0]),
        "the most clashing atom": remove_atoms(residues[0], slots[0]),
        "the worst tenth": keep_residues(model, ~is_worst),
        "the worst segment": keep_residues(model, (offset < 0) | (offset >= SEGMENT_LENGTH)),
        "the worst tenth's side chains": (
            perturbations.truncate_residues(structure, is_worst),
            model.plddt,
        ),
        "the worst tenth's O": remove_atoms(is_worst, O),
        "the worst tenth's C": remove_atoms(is_worst, C),
        "the 10 most clashing atoms": remove_atoms(residues, slots),
    }


def run_docking_trials(trials, arguments):
    library = trials.quality_model.parameters.rotamer_library
    for dimer in (*iter_experimental_dimers(arguments), *iter_predicted_dimers(arguments)):
        structure = replace(dimer.structure, assemblies=(make_deposited_assembly(np.arange(2)),))
        docked, rng = trials.score_structure(structure), dimer.create_generator()
        is_correct = docking.compute_interface_target(dimer, structure) >= MIN_CORRECT_LDDT
        if is_correct and np.isfinite(docked.quality).any():
            group = "experimental" if dimer.reference_xyz is None else "correctly predicted"
            for name, move in MOVES.items():
                decoy = trials.score_structure(move(structure, library, rng))
                trials.record_trial(f"{group} dimer, {name}", docked, decoy)


def run_tail_trials(trials, model):
    is_confident = model.plddt >= MIN_CONFIDENT_PLDDT
    if MIN_CONFIDENT_RESIDUES <= is_confident.sum() < len(is_confident):
        trimmed = trials.score_structure(*keep_residues(model, is_confident))
        trials.record_trial("prediction, without pLDDT under 50", model, trimmed)
        unlabeled = (copy._replace(plddt=copy.plddt * np.nan) for copy in (model, trimmed))
        trials.record_trial("the same, with pLDDT erased", *unlabeled)


def run_omission_trials(trials, model):
    copies = {name: trials.score_structure(*copy) for name, copy in build_omissions(model).items()}
    for name, copy in copies.items():
        trials.record_trial(f"without {name}, the original", copy, model)
    positions = np.arange(len(model.structure))
    half = trials.score_structure(*keep_residues(model, positions < len(positions) // 2))
    name = "without the worst tenth, the original, beside half a model"
    trials.record_trial(name, copies["the worst tenth"], model, half)


def run_helix_trials(trials, native, models):
    """Compare `models`, with their lDDT, with their sequence as a straight helix of lower lDDT."""
    (first, _), library = models[0], trials.quality_model.parameters.rotamer_library
    helix = trials.score_structure(perturbations.build_straight_helix(first.structure, library))
    helix_lddt = lddt(helix.structure, native).overall
    for model, model_lddt in models:
        if model_lddt > helix_lddt:
            trials.record_trial("a model, its sequence as a straight helix", model, helix)


def run_experiment_trials(trials, entry, predictions):
    """Compare a chain of the low-resolution `entry` with its first prediction in `predictions`.

    The reference of `entry` is another entry, of higher resolution, and decides which is better.
    """
    reference = valdb.read(entry.path.with_name("native.pdb"))
    for prediction in predictions:
        with suppress(NoCommonChainError):
            scores = [lddt(model.structure, reference) for model in (prediction, entry)]
            common = np.intersect1d(*(score.reference_residue for score in scores))
            common = common[common >= 0]
            if len(common) >= MIN_REFERENCE_COVERAGE * len(reference):
                predicted, experimental = (
                    np.nanmean(score.residues[np.isin(score.reference_residue, common)])
                    for score in scores
                )
                name = f"a {'better' if predicted > experimental else 'worse'} prediction"
                chain = entry.structure.chain
                is_kept = np.isin(chain, chain[scores[1].reference_residue >= 0])
                model = trials.score_structure(trim_residues(entry.structure, is_kept))
                trials.record_trial(f"{name}, a low-resolution entry", prediction, model)
                return


def compare_target_models(trials, models_by_target):
    """Print how often the higher total has the higher lDDT, and try omissions on each loser."""
    differences = []
    for models in models_by_target.values():
        for (first, first_lddt), (second, second_lddt) in combinations(models[:4], 2):
            sign, difference = trials.compare_models(first, second)
            differences.append((difference, first_lddt - second_lddt))
            if sign:
                winner, loser = (first, second)[::sign]
                copy = trials.score_structure(*build_omissions(loser)["the worst segment"])
                trials.record_trial("a loser without its worst segment, the winner", copy, winner)
    predicted, true = np.transpose(differences)
    rows = []
    for low, high in pairwise(DIFFERENCE_BIN_EDGES):
        is_in_bin = (np.abs(predicted) >= low) & (np.abs(predicted) < high)
        rows.append(
            [f"{low} to {high}", is_in_bin.sum(), np.sum(is_in_bin & (predicted * true > 0))]
        )
    print_table("Pairs of models", ["difference per residue", "pairs", "ordered as by lDDT"], rows)


def print_noise(trials, models):
    rng, rows = np.random.default_rng(0), []
    moves = {
        "rotated, and rounded to 0.001 Å": lambda xyz: Rotation.random(rng=rng).apply(xyz).round(3),
        "displaced by σ = 0.01 Å": lambda xyz: rng.normal(xyz, 0.01),
    }
    for name, move in moves.items():
        changes = []
        for model in models:
            moved = replace(model.structure, xyz=move(model.structure.xyz))
            changes.append(
                trials.compare_models(model, trials.score_structure(moved, model.plddt))[1]
            )
        rows.append([name, len(changes), *np.percentile(np.abs(changes), [50, 95]).round(4)])
    print_table("Change in total per residue", ["", "models", "median", "95th percentile"], rows)


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--model-count", type=int, default=30, help="for omissions and noise")
    arguments = parser.parse_args()
    trials, models_by_target = RankingTrials(load_model(arguments.model)), defaultdict(list)
    run_docking_trials(trials, arguments)
    families, entries, predictions_by_family = load_fold_families(arguments), [], defaultdict(list)
    for example in iter_labeled_models(arguments):
        if example.group == "low-resolution entries":
            entries.append(example)
        elif example.group.startswith("public") and len(example.structure) <= MAX_RESIDUES:
            model = trials.score_structure(example.structure, read_plddt(example))
            if np.isfinite(model.quality).any():
                models_by_target[example.path.parent].append((model, np.nanmean(example.lddt)))
                run_tail_trials(trials, model)
                if np.isfinite(model.plddt).any():
                    family = families["/".join(example.path.parts[-3:-1])]
                    predictions_by_family[family].append(model)
    models = [model for group in models_by_target.values() for model, _ in group]
    for entry in entries:
        run_experiment_trials(trials, entry, predictions_by_family[entry.row["family"]])
    sample = models[:: max(len(models) // arguments.model_count, 1)][: arguments.model_count]
    for model in sample:
        run_omission_trials(trials, model)
    for target, target_models in models_by_target.items():
        if target.parent.name == "models_soluble_more":
            run_helix_trials(trials, valdb.read(target / "native.pdb"), target_models)
    compare_target_models(trials, models_by_target)
    print_noise(trials, sample)
    trials.print_outcomes()


if __name__ == "__main__":
    main()
