"""Reproduce the paper's Figure 4 on four models of the held-out dopamine transporter.

Usage: python benchmarks/qmeanbrane_dopamine.py DATA
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import valdb
from valdb.membrane import SOLUBLE, locate
from valdb.qmeanbrane import load_model, score
from valdb.structure.lddt import lddt


def read_released_scores(path, structure):
    """Return the released QMEANBrane's residue scores and membrane mask, read from `path`."""
    header, *rows = (
        line.split() for line in path.read_text().splitlines() if line and not line.startswith("#")
    )
    table = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert list(map(int, table["rnum[int]"])) == structure.number.tolist()
    return np.array(table["QMEAN[float]"], float), np.array(table["membrane[int]"], int) > 0


def main(directory):
    native = valdb.read(directory / "native.pdb")
    results, lddt_by_model = defaultdict(dict), {}
    for path in sorted(set(directory.glob("*.pdb")) - {directory / "native.pdb"}):
        structure = valdb.read(path)
        membrane = locate(structure)
        lddt_by_model[path.stem] = lddt(structure, native).residues
        table = path.with_name(f"{path.stem}_local_scores.txt")
        results["released QMEANBrane"][path.stem] = read_released_scores(table, structure)
        for model in map(load_model, ("paper", "linear", "default")):
            scores = score(structure, membrane, model).score
            results[model.name][path.stem] = scores, membrane.region != SOLUBLE

    true_lddt = np.concatenate(list(lddt_by_model.values()))
    print(
        "true mean lDDT:",
        ", ".join(
            f"{model_name} {np.nanmean(model_lddt):.3f}"
            for model_name, model_lddt in lddt_by_model.items()
        ),
    )
    for name, by_model in results.items():
        scores, is_in_membrane = map(np.concatenate, zip(*by_model.values(), strict=True))
        is_finite = np.isfinite(true_lddt) & np.isfinite(scores)
        correlation = np.corrcoef(
            scores[is_finite & is_in_membrane], true_lddt[is_finite & is_in_membrane]
        )[0, 1]
        mean_error = np.abs(scores - true_lddt)[is_finite].mean()
        print(
            f"\n{name}: r {correlation:.3f} in the membrane, "
            f"mean absolute error {mean_error:.3f} overall"
        )
        means = {stem: np.nanmean(scores) for stem, (scores, _) in by_model.items()}
        for stem in sorted(means, key=means.get, reverse=True):
            print(f"  {means[stem]:.3f} {stem}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "dopamine_transporter")
