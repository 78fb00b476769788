"""Fit the classifier of amino-acid type from density, and write it into the package.

Usage: python training/fit_residue_classifier.py DATA TABLES

DATA contains xray/, membrane/, em_maps/ and xray_data/; TABLES contains em_maps.tsv and
xray_data.tsv. Held-out entries, entries with known errors, and their relatives are excluded.
Needs the `train` extra, 4 GB of memory and about 15 minutes on one core.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

import valdb
from valdb.density.residue_classifier import CLASSIFIER_PATH
from valdb.structure.density_grid import DensityGrid
from valdb.structure.structure import Structure, select_residues
from valdb.training.residue_classifier import (
    Examples,
    concatenate_examples,
    initialize_layers,
    sample_examples,
    train_classifier,
)
from valdb.training.sequence_clusters import cluster_sequences
from valdb.training.simulated_maps import reduce_resolution, simulate_map

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from density_data import DensityEntry, list_entries
from density_register import ENTRIES_WITH_ERRORS, fit_entry, iter_planted_models

MAX_CHAIN_RESIDUES = 400
MAPS_PER_CHAIN, FRAMES_PER_MAP = 3, 2
VARIANTS_PER_MAP = {"map": 12, "reflections": 1}


def read_first_chain(path: Path) -> Structure:
    structure = valdb.read(path)
    is_selected = (structure.chain == 0) & (np.arange(len(structure)) < MAX_CHAIN_RESIDUES)
    return select_residues(structure, is_selected)


def exclude_relatives(
    chains: Sequence[Structure], entries: Sequence[DensityEntry]
) -> list[Structure]:
    """Return the `chains` whose family has no member in `entries`."""
    excluded = [text for entry in entries for text in valdb.read(entry.model_path).sequences]
    clusters = cluster_sequences([*(chain.sequences[0] for chain in chains), *excluded])
    is_related = np.isin(clusters[: len(chains)], clusters[len(chains) :])
    return [chains[index] for index in np.flatnonzero(~is_related)]


def sample_displacement(resolution: float, rng: Generator) -> float:
    """Return a backbone error per axis in Å, from a well refined model to a misthreaded one."""
    return resolution * rng.uniform(0.02, 0.11)


def generate_simulated_examples(chains: Sequence[Structure], rng: Generator) -> Iterator[Examples]:
    for chain in list(chains) * MAPS_PER_CHAIN:
        resolution = rng.uniform(1.6, 2.6) if rng.random() < 0.1 else rng.triangular(2.4, 3.4, 4.8)
        grid = simulate_map(chain, resolution, rng)
        for _ in range(FRAMES_PER_MAP):
            yield sample_examples(chain, grid, sample_displacement(resolution, rng), rng)


def generate_map_variants(
    structure: Structure, grid: DensityGrid, resolution: float, count: int, rng: Generator
) -> Iterator[Examples]:
    """Yield examples from `count` copies of a real `grid`, most of them at a lower resolution."""
    for _ in range(count):
        limit = rng.uniform(2.2, 4.4)
        variant = reduce_resolution(grid, limit, rng) if limit > resolution else grid
        for _ in range(FRAMES_PER_MAP):
            # A deposited backbone has errors of its own.
            displacement = 0.7 * sample_displacement(max(limit, resolution), rng)
            yield sample_examples(structure, variant, displacement, rng)


def generate_real_examples(
    entries: Sequence[DensityEntry], kind: str, rng: Generator
) -> Iterator[Examples]:
    """Yield examples from `entries`. X-ray maps are phased by models with planted errors."""
    for entry in entries:
        structure = valdb.read(entry.model_path)
        planted = (model for _, model in iter_planted_models(entry, structure, is_perturbed=True))
        for model in [structure] if kind == "map" else planted:
            fit = fit_entry(model, entry, kind)
            yield from generate_map_variants(
                structure, fit.grid, fit.resolution, VARIANTS_PER_MAP[kind], rng
            )


def main(data: Path, tables: Path) -> None:
    rng = np.random.default_rng(0)
    real, excluded = {}, []
    for kind in ("map", "reflections"):
        entries = [
            entry
            for entry in list_entries(data, tables, kind, "development")
            if entry.name not in ENTRIES_WITH_ERRORS
        ]
        real[kind] = concatenate_examples(generate_real_examples(entries, kind, rng))
        excluded += sorted(set(list_entries(data, tables, kind, "all")) - set(entries))
    paths = [path for name in ("xray", "membrane") for path in sorted((data / name).iterdir())]
    chains = exclude_relatives(list(map(read_first_chain, paths)), excluded)
    simulated = concatenate_examples(generate_simulated_examples(chains, rng))
    pretrained = train_classifier(initialize_layers(rng), [(simulated, 1)], 3400, 0.004, rng)
    sources = [(simulated, 0.5), (real["map"], 0.25), (real["reflections"], 0.25)]
    train_classifier(pretrained.layers, sources, 160, 0.0007, rng).save(CLASSIFIER_PATH)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
