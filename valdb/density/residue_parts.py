"""Grouping of a model's heavy atoms by residue, backbone and side chain."""

from collections.abc import Callable

import numpy as np

from valdb.density.fit import ResidueScores
from valdb.structure.amino_acids import BACKBONE_ATOMS
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.atomic_model import DUMMY_RESIDUE_NAME, AtomicModel, ComponentType
from valdb.structure.components import DEUTERIUM, HYDROGEN

BACKBONE_ATOM_NAMES = (*BACKBONE_ATOMS, "OXT", "OT1", "OT2", "OC1", "OC2")


def find_heavy_atoms(model: AtomicModel) -> IntArray:
    """Return the indices of the atoms of `model` other than hydrogens and dummy atoms."""
    is_real = (model.residue_name != DUMMY_RESIDUE_NAME)[model.residue_index]
    return np.flatnonzero(is_real & (model.element != HYDROGEN) & (model.element != DEUTERIUM))


def mask_side_chain_atoms(model: AtomicModel) -> BoolArray:
    """Return an (atoms,) mask of the amino-acid atoms of `model` outside the backbone."""
    is_backbone = np.isin(model.atom_name, np.array(BACKBONE_ATOM_NAMES, bytes))
    return model.select_type(ComponentType.AMINO_ACID) & ~is_backbone


def score_residue_parts(
    model: AtomicModel, atoms: IntArray, score_groups: Callable[[IntArray, int], FloatArray]
) -> ResidueScores:
    """Return the scores of each residue of `model`, and of its backbone and side chain.

    `score_groups(group, group_count)` takes the group of each of `atoms`, and returns one score per
    group, NaN if it is empty.
    """
    residue, residue_count = model.residue_index[atoms].astype(np.int64), len(model.residue_type)
    is_side_chain = mask_side_chain_atoms(model)[atoms]
    parts = score_groups(2 * residue + is_side_chain, 2 * residue_count).reshape(-1, 2).T
    parts = np.where(model.residue_type == ComponentType.AMINO_ACID, parts, np.nan)
    return ResidueScores(score_groups(residue, residue_count), *parts)
