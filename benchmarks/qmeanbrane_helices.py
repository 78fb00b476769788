"""Measure the helix penalty on straight-helix decoys, real isolated helices and ordinary models."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from held_out_data import build_argument_parser, list_fold_entries, predict_lddt, print_table

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model
from valdb.qmeanbrane.graph import build_residue_graph
from valdb.qmeanbrane.helix_penalty import compute_helix_penalty
from valdb.qmeanbrane.observations import build_assembly_context, build_observations
from valdb.report.ranking import trim_residues
from valdb.structure.lddt import lddt
from valdb.training.perturbations import build_straight_helix

MIN_HELIX_RESIDUES = 41  # a shorter helix has no penalty
MAX_TURN_DISTANCE = 7.0  # Å between the CA atoms of residues i and i + 4
MAX_FILE_BYTES = 2_000_000


def extract_longest_helix(structure):
    """Return the longest helix of `structure` alone, or None if it is too short."""
    ca, segment = structure.ca, structure.segment_index
    is_turn = np.linalg.norm(ca[4:] - ca[:-4], axis=1) < MAX_TURN_DISTANCE
    edges = np.diff(np.r_[0, is_turn & (segment[4:] == segment[:-4]), 0])
    runs = map(range, np.flatnonzero(edges > 0), np.flatnonzero(edges < 0) + 4)
    rows = max(runs, key=len, default=())
    if len(rows) < MIN_HELIX_RESIDUES:
        return None
    return replace(trim_residues(structure, np.isin(range(len(structure)), rows)), assemblies=())


def iter_structures(arguments, library):
    """Yield the group, the structure and its true lDDT, which is NaN except for a decoy."""
    for directory in ("models_soluble_more", "models"):
        for target in list_fold_entries(arguments, directory):
            for path in sorted(target.glob("*.pdb")):
                yield "models and their references", valdb.read(path), np.nan
            if directory == "models_soluble_more":
                native = valdb.read(target / "native.pdb")
                helix = build_straight_helix(native, library)
                yield "soluble chains as one helix", helix, lddt(helix, native).overall
    for directory in ("em", "membrane", "xray"):
        for path in list_fold_entries(arguments, directory)[: arguments.entry_count]:
            if path.stat().st_size <= MAX_FILE_BYTES:
                entry = valdb.read(path)
                yield "entries", entry, np.nan
                if (helix := extract_longest_helix(entry)) is not None:
                    yield "real helices, isolated", helix, np.nan


def compute_max_penalty(structure, library):
    """Return the largest penalty that an assembly of `structure` has at any mean quality."""
    penalties = [0]
    for embedding in locate(structure, "none").assemblies:
        context = build_assembly_context(embedding)
        observations = build_observations(
            context.structure, context.source_residue, embedding.membrane_class, None, library
        )
        penalties.append(compute_helix_penalty(0, build_residue_graph(observations)))
    return max(penalties)


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--entry-count", type=int, default=100, help="entries per directory")
    arguments = parser.parse_args()
    library, groups = load_model(arguments.model).parameters.rotamer_library, defaultdict(list)
    for group, structure, true_lddt in iter_structures(arguments, library):
        is_eligible = compute_max_penalty(structure, library) > 0
        quality = np.nanmean(predict_lddt(structure, arguments.model)) if is_eligible else np.nan
        groups[group].append((quality, true_lddt))
    rows = []
    for group, values in groups.items():
        quality, true_lddt = np.transpose(values)
        quality = quality[np.isfinite(quality)]
        summary = np.percentile(quality, [0, 50, 100]).round(2) if len(quality) else ""
        rows.append([group, len(values), len(quality), summary, np.median(true_lddt).round(2)])
    header = ["", "count", "isolated helices", "their min, median, max", "median true lDDT"]
    print_table("Mean quality, with the penalty", header, rows)


if __name__ == "__main__":
    main()
