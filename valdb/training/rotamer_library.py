"""Fitting of the rotamer library and the rigid distances to experimental structures."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from valdb.qmeanbrane.dimensions import AMINO_ACID_COUNT, EMPTY_ROTAMER_COST, MAX_ROTAMERS
from valdb.qmeanbrane.parameters import TABLE_SHAPES, RotamerLibrary
from valdb.structure.amino_acids import CB, HAS_ATOM
from valdb.structure.arrays import FloatArray
from valdb.structure.geometry import compute_backbone_frames
from valdb.structure.structure import Structure, get_slot_coordinates

_MAX_RESIDUES_PER_TYPE = 2000
_ROTAMER_RMSD_PER_ATOM = 0.12  # Å of RMSD, for each atom of the side chain up to five
_MAX_RIGID_DISTANCE, _MAX_RIGID_SIGMA = 2.7, 0.1  # Å: across a bond or an angle, but not a torsion


def fit_rotamer_library(structures: Sequence[Structure]) -> RotamerLibrary:
    """Return each amino acid's rotamers, their costs and its rigid distances in `structures`."""
    library = RotamerLibrary(
        *(np.zeros(TABLE_SHAPES[name], np.float32) for name in RotamerLibrary._fields)
    )
    library.rotamer_cost[:] = EMPTY_ROTAMER_COST
    types = np.concatenate([structure.residue_type for structure in structures])
    local = np.concatenate([_to_backbone_frames(structure) for structure in structures])
    for amino_acid in range(AMINO_ACID_COUNT):
        atom_count = HAS_ATOM[amino_acid].sum()
        xyz = local[types == amino_acid, :atom_count]
        xyz = xyz[np.isfinite(xyz).all(axis=(1, 2))]
        if not len(xyz):
            continue
        xyz = xyz[:: 1 + len(xyz) // _MAX_RESIDUES_PER_TYPE]
        distance = np.linalg.norm(xyz[:, :, None] - xyz[:, None], axis=3)
        median = np.median(distance, axis=0)
        is_rigid = (median < _MAX_RIGID_DISTANCE) & (distance.std(axis=0) < _MAX_RIGID_SIGMA)
        library.rigid_distance[amino_acid, :atom_count, :atom_count] = np.triu(median * is_rigid)
        for index, (row, fraction) in enumerate(
            _cluster_conformations(xyz[:, min(CB, atom_count - 1) :])
        ):
            library.rotamers[amino_acid, index, :atom_count] = xyz[row]
            library.rotamer_cost[amino_acid, index] = -np.log(fraction)
    return library


def _to_backbone_frames(structure: Structure) -> FloatArray:
    """Return (residues, slots, 3) coordinates, each residue in its local backbone frame."""
    local: FloatArray = (
        get_slot_coordinates(structure) - structure.ca[:, None]
    ) @ compute_backbone_frames(structure).mT
    return local.astype(np.float32)


def _cluster_conformations(xyz: FloatArray) -> list[tuple[int, float]]:
    """Greedily cluster `xyz` by RMSD; return each cluster's central row and population fraction."""
    flat, atom_count = xyz.reshape(len(xyz), -1), xyz.shape[1]
    rmsd = cdist(flat, flat) / np.sqrt(atom_count)
    similarity = np.maximum(
        1 - (rmsd / (1.5 * _ROTAMER_RMSD_PER_ATOM * min(atom_count, 5))) ** 2, 0
    )
    unassigned, clusters = np.ones(len(xyz)), list[tuple[int, float]]()
    while unassigned.any() and len(clusters) < MAX_ROTAMERS:
        row = int(np.argmax(similarity @ unassigned))
        members = unassigned * (similarity[row] > 0)
        clusters.append((row, members.mean()))
        unassigned -= members
    return clusters
