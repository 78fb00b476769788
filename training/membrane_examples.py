"""Structures of known class, measured for fitting and grouped into families."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tsv_files import read_tsv

import valdb
from valdb.membrane.bilayer import get_residue_coordinates
from valdb.membrane.classification import NO_MEMBRANE, TRANSMEMBRANE_CLASSES, find_skip_reason
from valdb.membrane.oligomers import iter_oligomers
from valdb.membrane.refinement import SlabCalibration
from valdb.membrane.screening import iter_patch_scores
from valdb.membrane.search import iter_slab_candidates
from valdb.membrane.slab_features import compute_slab_features, infer_class_index
from valdb.structure.amino_acids import RESIDUE_TYPES
from valdb.structure.assembly import build_assembly, make_deposited_assembly
from valdb.training.sequence_clusters import cluster_sequences

SCREEN_SHAPE = (len(RESIDUE_TYPES), 3)
_UNIT_WEIGHTS = np.array([np.eye(np.prod(SCREEN_SHAPE)).reshape(*SCREEN_SHAPE, -1)] * 2)
MIN_SPANNING_HEIGHT = 10.0  # Å that a chain must reach to both sides of the midplane
# OPM's families of one fold, held out together.
GPCR_FAMILY_PREFIXES = ("G-protein coupled", "GPCR")


@dataclass(eq=False)
class MembraneExample:
    """`source` is its data set, or "chain" for one chain of a membrane entry alone."""

    name: str
    source: str
    membrane_class: str
    structure: valdb.Structure
    family: object = None  # OPM's, if any; then the group that `assign_families` gives it
    width: float = np.nan  # OPM's
    is_oriented: bool = False  # whether the file is in OPM's frame
    is_in_slab: object = None  # (residues,), once measured
    is_misplaced: bool = False  # a single chain whose slab differs from its entry's; never fitted

    def compute_features(self):
        oligomer = next(iter_oligomers(self.structure))
        # The classifier must reject every slab candidate of a soluble protein.
        candidate_iterator = iter_slab_candidates(oligomer.structure, oligomer.surface)
        candidates = (
            list(candidate_iterator)
            if self.membrane_class == NO_MEMBRANE
            else [next(candidate_iterator)]
        )
        class_indices = [
            infer_class_index(candidate, oligomer.backbone_shape) for candidate in candidates
        ]
        self.slab_features = [
            (class_index, compute_slab_features(candidate, oligomer, class_index))
            for candidate, class_index in zip(candidates, class_indices, strict=True)
        ]
        candidate = candidates[0]
        self.placement = candidate.placement
        self.is_in_slab = (
            candidate.placement.compute_depth(get_residue_coordinates(self.structure)) > 0
        )
        patch_blocks = [terms for _, terms in iter_patch_scores(self.structure, _UNIT_WEIGHTS)]
        self.patches = np.concatenate(patch_blocks, axis=1, dtype=np.float32)
        if self.source == "membrane":
            class_index = TRANSMEMBRANE_CLASSES.index(self.membrane_class)
            self.calibration = SlabCalibration(candidate, oligomer, class_index)
        return self

    @property
    def sequence(self):
        """The sequence of the chain with the most residues in the slab, or else of the longest."""
        return self.structure.sequences[np.bincount(self.structure.chain, self.is_in_slab).argmax()]


def read_examples(data_directory, tables_directory):
    """Return examples for membrane/, each distinct chain of its oligomers alone, and xray/."""
    examples = []
    for row in read_tsv(tables_directory / "membrane.tsv"):
        family = "GPCR" if row["opm_family"].startswith(GPCR_FAMILY_PREFIXES) else row["opm_family"]
        structure = valdb.read(data_directory / "membrane" / f"{row['entry']}.pdb")
        width, is_oriented = float(row["thickness"] or "nan"), row["frame"] == "opm"
        entry = MembraneExample(
            row["entry"], "membrane", row["class"], structure, family, width, is_oriented
        )
        examples += [entry.compute_features(), *_iter_single_chain_examples(entry)]
    for path in sorted((data_directory / "xray").iterdir()):
        examples.append(
            MembraneExample(path.stem, "xray", NO_MEMBRANE, valdb.read(path)).compute_features()
        )
    return examples


def _iter_single_chain_examples(entry):
    structure = entry.structure
    if len(structure.chain_names) == 1:
        return
    height = entry.placement.compute_height(get_residue_coordinates(structure))
    for chain in {
        sequence[5:25]: index for index, sequence in enumerate(structure.sequences)
    }.values():
        is_in_chain = structure.chain == chain
        is_spanning = (
            height[is_in_chain].min() < -MIN_SPANNING_HEIGHT
            and height[is_in_chain].max() > MIN_SPANNING_HEIGHT
        )
        monomer = build_assembly(structure, make_deposited_assembly(np.array([chain]))).structure
        if (is_spanning or not entry.is_in_slab[is_in_chain].any()) and not find_skip_reason(
            next(iter_oligomers(monomer))
        ):
            name = f"{entry.name}_{structure.chain_names[chain]}"
            label, family = (
                (entry.membrane_class, entry.family) if is_spanning else (NO_MEMBRANE, None)
            )
            example = MembraneExample(name, "chain", label, monomer, family).compute_features()
            example.is_misplaced = (
                is_spanning and example.is_in_slab[entry.is_in_slab[is_in_chain]].mean() < 0.5
            )
            yield example


def assign_families(examples):
    """Merge the families of `examples` that share a 30% sequence cluster or an OPM family."""
    clusters = cluster_sequences([example.sequence for example in examples]).tolist()
    groups = DisjointSet([*clusters, *(example.family for example in examples if example.family)])
    for cluster_id, example in zip(clusters, examples, strict=True):
        groups.merge(cluster_id, example.family or cluster_id)
    for cluster_id, example in zip(clusters, examples, strict=True):
        example.family = groups[cluster_id]


def assign_folds(groups, fold_count, seed):
    """Return {group: fold}, assigning `groups` in random order to the smallest fold."""
    group_sizes, fold_sizes, fold_by_group = list(Counter(groups).items()), np.zeros(fold_count), {}
    for index in np.random.default_rng(seed).permutation(len(group_sizes)):
        group, size = group_sizes[index]
        fold_by_group[group] = int(fold_sizes.argmin())
        fold_sizes[fold_by_group[group]] += size
    return fold_by_group
