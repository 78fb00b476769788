"""Test whether a docked dimer scores above its copies with one chain moved, and rate interfaces.

The experimental dimers are those of one fold. The predicted ones are all pairs of targets of one
entry in models_soluble_more, whose chains training sees only separately.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np
from held_out_data import build_argument_parser, load_fold_families, print_table

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model, score
from valdb.structure.assembly import make_deposited_assembly
from valdb.training import docking
from valdb.training.dataset import (
    TrainingProtein,
    match_reference_atoms,
    read_experimental_structures,
)
from valdb.training.sources import TrainingSources

SEPARATION = 40.0  # Å
MIN_CORRECT_LDDT = 0.5  # of a predicted interface


def separate_completely(dimer, _, rng):
    is_second = dimer.chain[dimer.atom_residue] == 1
    step = dimer.xyz[is_second].mean(axis=0) - dimer.xyz[~is_second].mean(axis=0)
    return replace(
        dimer, xyz=dimer.xyz + np.outer(is_second, step) * SEPARATION / np.linalg.norm(step)
    )


MOVES = {
    "separated": separate_completely,
    "rotated": docking.rotate_chain,
    "docked elsewhere": docking.dock_elsewhere,
}


def iter_experimental_dimers(arguments):
    families = load_fold_families(arguments)
    for name in ("membrane", "em", "register"):
        directory = arguments.data / name
        sources = TrainingSources(directory, directory, [], {}, (), families=families)
        for protein in read_experimental_structures(directory, sources, [], None):
            yield from docking.sample_dimers(protein, 1)


def join_chains(paths):
    first, second = (gemmi.read_structure(str(path)) for path in paths)
    first[0][0].name, second[0][0].name = "AB"
    first[0].add_chain(second[0][0])
    with tempfile.NamedTemporaryFile(suffix=".pdb") as file:
        first.write_minimal_pdb(file.name)
        return valdb.read(file.name)


def iter_predicted_dimers(arguments):
    targets_by_entry = defaultdict(list)
    for target in sorted((arguments.data / "models_soluble_more").iterdir()):
        targets_by_entry[target.name.split("_")[0]].append(target)
    for targets in (targets for targets in targets_by_entry.values() if len(targets) == 2):
        native = join_chains([target / "native.pdb" for target in targets])
        for name in sorted({path.name for path in targets[0].iterdir()} - {"native.pdb"}):
            model = join_chains([Path(target, name) for target in targets])
            reference_xyz = match_reference_atoms(model, native)
            yield TrainingProtein(
                f"{targets[0].name}/{name}", model, "none", None, {}, reference_xyz=reference_xyz
            )


def evaluate_poses(dimer, models):
    """Return each pose's true interface lDDT, and by model its mean score and predicted lDDT."""
    library, rng = models[0].parameters.rotamer_library, dimer.create_generator()
    docked = replace(dimer.structure, assemblies=(make_deposited_assembly(np.arange(2)),))
    poses = [docked, *(move(docked, library, rng) for move in MOVES.values())]
    results = np.full((len(models), len(poses), 3), np.nan)
    for column, pose in enumerate(poses):
        membrane, true_lddt = locate(pose), docking.compute_interface_target(dimer, pose)
        for row, model in enumerate(models):
            scores = score(pose, membrane, model)
            predicted = scores.interfaces[0].quality if scores.interfaces else None
            results[row, column] = np.nanmean(scores.score), true_lddt, predicted
    return results


def summarize_results(results):
    """Return table cells for `results`: (dimers, poses, 3), from `evaluate_poses`."""
    margins = results[:, :1, 0] - results[:, 1:, 0]
    predicted = results[..., 2]
    return [
        len(results),
        *(f"{np.sum(margin > 0)} ({np.median(margin):+.3f})" for margin in margins.T),
        *(
            f"{np.nanmedian(values):.2f}" if np.isfinite(values).any() else ""
            for values in (predicted[:, 0], predicted[:, 2:])
        ),
    ]


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--also", dest="other_models", nargs="*", default=[], metavar="MODEL")
    arguments = parser.parse_args()
    models = [load_model(name) for name in (arguments.model, *arguments.other_models)]
    groups = defaultdict(list)
    for dimer in iter_experimental_dimers(arguments):
        results = evaluate_poses(dimer, models)
        if np.isfinite(results[..., 0]).all():
            groups["experimental, " + ("membrane" if dimer.placement else "soluble")].append(
                results
            )
    for dimer in iter_predicted_dimers(arguments):
        results = evaluate_poses(dimer, models)
        is_correct = results[0, 0, 1] >= MIN_CORRECT_LDDT
        groups["predicted, " + ("correct" if is_correct else "wrong")].append(results)
    header = ["", "dimers", *(f"above {name}" for name in MOVES), "interface", "in decoys"]
    for index, model in enumerate(models):
        rows = [
            [group, *summarize_results(np.array(results)[:, index])]
            for group, results in sorted(groups.items())
        ]
        print_table(f"{model.name}: count (median margin); median predicted lDDT", header, rows)


if __name__ == "__main__":
    main()
