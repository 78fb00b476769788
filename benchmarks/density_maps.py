"""Q-score and local correlation against other programs, and the diagnosis of altered maps.

Usage: density_maps.py DATA_DIRECTORY TABLE_DIRECTORY development|test|all
"""

import csv
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from density_data import DensityEntry, list_entries

import valdb
from valdb.checks.experimental_data import ExperimentalData
from valdb.density.map_fit import REGION_MARGIN, fit_map
from valdb.density.q_score import compute_q_scores
from valdb.density.residue_parts import find_heavy_atoms
from valdb.errors import DensityError
from valdb.formats.maps import read_map_header, read_map_region
from valdb.structure.atomic_model import AtomicModel
from valdb.structure.density_grid import DensityGrid

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from synthetic_density import write_map

DIAGNOSES = ("is mirrored", "not in the map's frame")


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def correlate(model: AtomicModel, scores: np.ndarray, rows: list[dict], column: str) -> float:
    """Return Pearson's r between the residues' `scores` and the `column` of `rows`."""
    by_id = {(row["chain"], int(row["number"]), row["insertion"]): row[column] for row in rows}
    ids = zip(model.chain_name, model.number, model.insertion, strict=True)
    expected = np.array([by_id.get(residue) or "nan" for residue in ids], float)
    is_paired = np.isfinite(scores + expected)
    return np.corrcoef(scores[is_paired], expected[is_paired])[0, 1] if rows else np.nan


def compare_with_mapq(data: Path) -> None:
    """Score the files that MapQ scored, with its σ."""
    rows_by_file = defaultdict(list)
    for row in read_rows(data / "reference_values/em_qscore_mapq_published.tsv"):
        rows_by_file[row["entry"], row["source_file"], float(row["sigma"])].append(row)
    for (name, file_name, sigma), rows in rows_by_file.items():
        model = valdb.read(data / "em_maps" / name / file_name).atomic_model
        atoms = find_heavy_atoms(model)
        header = read_map_header(data / "em_maps" / name / f"{name}.mrc")
        grid = read_map_region(header, model.xyz, REGION_MARGIN)
        scores, residue = (
            compute_q_scores(grid, model.xyz[atoms], sigma),
            model.residue_index[atoms],
        )
        means = np.bincount(residue, scores) / np.bincount(residue)
        print(
            f"MapQ, {file_name}, {len(rows)} residues: r {correlate(model, means, rows, 'q'):.4f}"
        )


def alter_map(grid: DensityGrid) -> Iterator[tuple[str, DensityGrid]]:
    yield "mirrored", grid._replace(values=grid.values[:, :, ::-1])
    yield "rotated by 180°", grid._replace(values=np.rot90(grid.values, 2))
    yield "shifted by 5 Å", grid._replace(offset=grid.offset + grid.matrix @ [0, 5, 0])
    yield "shifted by 20 Å", grid._replace(offset=grid.offset + grid.matrix @ [20, 0, 0])
    yield "pixel size 3% larger", grid._replace(matrix=grid.matrix / 1.03)


def classify_outcome(structure: valdb.Structure, path: Path, entry: DensityEntry) -> str:
    try:
        findings = fit_map(structure, ExperimentalData("map", path, entry.resolution)).findings
    except DensityError as error:
        return next(filter(str(error).__contains__, DIAGNOSES), str(error))
    return f"finding {findings[0].kind}" if findings else "scored"


def main(data: Path, tables: Path, part: str) -> None:
    compare_with_mapq(data)
    published = {row["name"]: row["emdb_entry_q"] for row in read_rows(tables / "em_maps.tsv")}
    cctbx_rows = read_rows(data / "reference_values/em_correlation_cctbx.tsv")
    correlations, outcomes = [], defaultdict(Counter)
    for entry in list_entries(data, tables, "map", part):
        structure = valdb.read(entry.model_path)
        fit = fit_map(structure, ExperimentalData("map", entry.data_path, entry.resolution))
        rows = [row for row in cctbx_rows if row["entry"] == entry.name]
        correlations.append(correlate(structure.atomic_model, fit.rscc.whole, rows, "cc"))
        scale = fit.summary["pixel_size"] / fit.summary.get("best_pixel_size", np.nan)
        print(
            f"{entry.name}: Q {fit.summary['q_score']:.4f}, EMDB's {published[entry.name] or '-'}; "
            f"r with cctbx {correlations[-1]:.2f}; scale {scale:.4f}",
            *(finding.message for finding in fit.findings),
        )
        grid = read_map_region(read_map_header(entry.data_path), structure.xyz, 1000)
        with tempfile.TemporaryDirectory() as directory:
            for change, altered in alter_map(grid):
                path = write_map(Path(directory, "altered.mrc"), altered, use_origin=True)
                outcomes[change][classify_outcome(structure, path, entry)] += 1
    print(f"median r with cctbx: {np.nanmedian(correlations):.2f}")
    for change, counts in outcomes.items():
        print(f"{change}: {dict(counts)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
