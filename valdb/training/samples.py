"""Training samples for the network: a structure and its perturbed or incomplete decoys."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from valdb.membrane.bilayer import BilayerPlacement, get_residue_coordinates
from valdb.membrane.classification import HELICAL
from valdb.qmeanbrane.docking_penalty import convert_to_penalties
from valdb.qmeanbrane.network import NetworkInputs
from valdb.qmeanbrane.observations import Observations
from valdb.qmeanbrane.parameters import RotamerLibrary
from valdb.structure.amino_acids import CB, GAMMA, C, N, O
from valdb.structure.arrays import BoolArray, FloatArray, IntArray
from valdb.structure.lddt import compute_matched_lddt
from valdb.structure.structure import (
    Structure,
    get_slot_coordinates,
    replace_atoms,
    select_residues,
)
from valdb.training import docking, perturbations
from valdb.training.dataset import TrainingProtein

MAX_MODEL_RESIDUES, MAX_ENTRY_RESIDUES = 700, 320
_INTERIOR_FRACTION = 0.6  # of a cropped entry; the other residues lack neighbors
_DECOY_KINDS = ("shift", "truncation", "gaps", "chains", "perturbation")
_ENTRY_DECOY_PROBABILITIES = (0.35, 0.1, 0.08, 0.02, 0.45)
_MODEL_DECOY_PROBABILITIES = (0, 0.15, 0.3, 0.1, 0.45)
_TYPICAL_BILAYER_WIDTH = 30.0  # Å

InputBuilder = Callable[[Observations, FloatArray], NetworkInputs]
"""A function from observations and each chain's docking penalty to the network's inputs."""


class Decoy(NamedTuple):
    kind: str
    inputs: NetworkInputs
    source_rows: IntArray  # each residue's row in the original
    lddt: FloatArray  # against the original, before truncation; NaN where unknown
    truncated_fraction: FloatArray  # fraction of each side chain that was removed
    initial_lddt: FloatArray | None = None  # as in `TrainingSample`


class TrainingSample(NamedTuple):
    name: str
    inputs: NetworkInputs
    lddt: FloatArray | None  # a model's, NaN where unknown
    plddt: FloatArray | None
    mobility: FloatArray | None  # ln(B / median B) of a high-quality entry; NaN where unknown
    decoys: list[Decoy]
    initial_lddt: FloatArray | None = None  # the prediction that continued training should keep


def crop_protein(protein: TrainingProtein, rng: Generator) -> tuple[TrainingProtein, BoolArray]:
    """Return `protein` cropped to a sphere for speed, and a mask of its interior residues."""
    structure, rows = protein.structure, np.concatenate(list(protein.chains.values()))
    max_residues = MAX_ENTRY_RESIDUES if protein.lddt is None else MAX_MODEL_RESIDUES
    is_interior = np.isin(np.arange(len(structure)), rows)
    if len(structure) <= max_residues:
        return protein, is_interior
    centers = get_residue_coordinates(structure)
    center = centers[rng.choice(rows)] if protein.lddt is None else centers[rows].mean(axis=0)
    rank = np.linalg.norm(centers - center, axis=1).argsort().argsort()
    is_included = rank < max_residues
    is_interior = is_interior & (rank < _INTERIOR_FRACTION * max_residues)
    if protein.lddt is not None:
        protein = replace(protein, lddt=np.where(is_interior, protein.lddt, np.nan))
    return protein.select_residues(is_included), is_interior[is_included]


def build_training_sample(
    protein: TrainingProtein,
    is_high_quality: bool,
    decoy_count: int,
    library: RotamerLibrary,
    build_inputs: InputBuilder,
) -> TrainingSample:
    """Return the sample of `protein` with `decoy_count` decoys, seeded by the protein's name.

    It has no docking penalty, since cropping cuts interfaces and a reference may lack a partner.
    """
    rng = protein.create_generator()
    protein, is_interior = crop_protein(protein, rng)
    original = protein.compute_observations(library)
    decoys = []
    for _ in range(decoy_count):
        kind, structure, rows, lddt = _generate_decoy(protein, library, rng)
        observations = protein.compute_observations(library, structure)
        truncated = np.maximum(observations.missing_fraction - original.missing_fraction[rows], 0)
        inputs = build_inputs(observations, np.zeros(len(structure.chain_names)))
        decoys.append(Decoy(kind, inputs, rows, lddt, truncated))
    mobility = (
        np.where(is_interior, _compute_mobility(protein.structure), np.nan)
        if is_high_quality
        else None
    )
    inputs = build_inputs(original, np.zeros(len(protein.structure.chain_names)))
    return TrainingSample(protein.name, inputs, protein.lddt, protein.plddt, mobility, decoys)


def build_helix_decoy(
    protein: TrainingProtein, library: RotamerLibrary, build_inputs: InputBuilder
) -> Decoy:
    """Return the sequence of `protein`'s sample as one straight helix, maybe across a bilayer."""
    rng = protein.create_generator()
    protein, _ = crop_protein(protein, rng)
    helix = perturbations.build_straight_helix(protein.structure, library)
    if rng.random() < 0.6:
        center = rng.choice(helix.ca) * [0, 0, 1]
        placement = BilayerPlacement(np.array([0.0, 0, 1]), center, _TYPICAL_BILAYER_WIDTH, 0)
        protein = replace(protein, membrane_class=HELICAL, placement=placement)
    inputs = build_inputs(
        protein.compute_observations(library, helix), np.zeros(len(helix.chain_names))
    )
    return _build_complete_decoy("helix", inputs, helix, protein.structure)


def build_docking_sample(
    dimer: TrainingProtein, decoy_count: int, library: RotamerLibrary, build_inputs: InputBuilder
) -> TrainingSample:
    """Return the sample of `dimer`, with `decoy_count` wrong poses and true docking penalties."""
    rng, lengths = dimer.create_generator(), np.bincount(dimer.structure.chain)

    def build_pose_inputs(pose: Structure) -> NetworkInputs:
        penalties = convert_to_penalties(docking.compute_interface_target(dimer, pose), lengths)
        return build_inputs(dimer.compute_observations(library, pose), penalties)

    poses = [
        docking.WRONG_POSES[index](dimer.structure, library, rng)
        for index in rng.permutation(len(docking.WRONG_POSES))[:decoy_count]
    ]
    decoys = [
        _build_complete_decoy("docking", build_pose_inputs(pose), pose, dimer.structure)
        for pose in poses
    ]
    inputs = build_pose_inputs(dimer.structure)
    return TrainingSample(dimer.name, inputs, None, None, None, decoys)


def _build_complete_decoy(
    kind: str, inputs: NetworkInputs, structure: Structure, original: Structure
) -> Decoy:
    rows = np.arange(len(original))
    lddt = compute_matched_lddt(structure, original, rows).residues
    return Decoy(kind, inputs, rows, lddt, np.zeros(len(rows)))


def _compute_mobility(structure: Structure) -> FloatArray:
    """Return ln of each residue's mean B-factor, relative to the median."""
    b_factor = structure.b_factor.sum(axis=1) / (structure.atom_index >= 0).sum(axis=1)
    log_b: FloatArray = np.log(np.maximum(b_factor, 1))
    return log_b - np.median(log_b)


def _generate_decoy(
    protein: TrainingProtein, library: RotamerLibrary, rng: Generator
) -> tuple[str, Structure, IntArray, FloatArray]:
    """Return a random decoy of `protein`: its kind, structure, source rows and lDDT."""
    structure, rows = protein.structure, np.arange(len(protein.structure))
    probabilities = (
        _ENTRY_DECOY_PROBABILITIES if protein.lddt is None else _MODEL_DECOY_PROBABILITIES
    )
    kind = str(rng.choice(_DECOY_KINDS, p=probabilities))
    match kind:
        case "shift":
            decoy, new_rows = _generate_shifted_decoy(structure, library, rng)
        case "truncation":
            last_slot = int(rng.choice([C, O, CB, CB, CB, GAMMA]))
            decoy = perturbations.truncate_residues(
                structure, _sample_omitted_residues(protein, rng), last_slot
            )
            return kind, decoy, rows, np.ones(len(rows))
        case "gaps":
            return kind, *_generate_gapped_decoy(protein, rng)
        case "chains":
            return kind, perturbations.split_into_chains(structure, rng), rows, np.ones(len(rows))
        case _:
            perturb = perturbations.PERTURBATIONS[rng.integers(len(perturbations.PERTURBATIONS))]
            decoy, new_rows = perturb(structure, library, rng), rows
    lddt = compute_matched_lddt(decoy, structure, new_rows).residues
    if new_rows is not rows and rng.random() < 0.5:
        decoy = perturbations.truncate_residues(
            decoy, np.convolve(new_rows != rows, np.ones(5))[2:-2] > 0
        )
    return kind, decoy, rows, lddt


def _generate_shifted_decoy(
    structure: Structure, library: RotamerLibrary, rng: Generator
) -> tuple[Structure, IntArray]:
    is_selected, is_control = (
        perturbations.sample_segment(structure, rng, 6, 30) for _ in range(2)
    )
    shift = int(rng.choice(perturbations.REGISTER_SHIFT_SIZES) * rng.choice([-1, 1]))
    decoy, new_rows = perturbations.shift_register(structure, is_selected, shift, library)
    # Also rebuild an unshifted segment, so that rebuilt side chains do not identify the shift.
    return perturbations.rebuild_side_chains(decoy, is_control & ~is_selected, library), new_rows


def _generate_gapped_decoy(
    protein: TrainingProtein, rng: Generator
) -> tuple[Structure, IntArray, FloatArray]:
    structure = protein.structure
    is_omitted = _sample_omitted_residues(protein, rng, max_fraction=0.2)
    rows = np.arange(len(structure))
    if rng.random() < 0.25:  # keep the residues, but delete a backbone atom
        xyz = get_slot_coordinates(structure)
        xyz[is_omitted & ~structure.lacks_backbone, rng.choice([N, C])] = np.nan
        return replace_atoms(structure, xyz), rows, np.where(is_omitted, np.nan, 1)
    return (
        select_residues(structure, ~is_omitted),
        rows[~is_omitted],
        np.ones(len(rows))[~is_omitted],
    )


def _sample_omitted_residues(
    protein: TrainingProtein, rng: Generator, max_fraction: float = 0.6
) -> BoolArray:
    """Return a mask of a segment, a random subset, or the worst residues by lDDT or B-factor."""
    structure = protein.structure
    count = 1 + int(rng.uniform(0, max_fraction) * len(structure))
    if rng.random() < 0.35:
        return perturbations.sample_segment(structure, rng, min(count, 3), min(count, 40))
    quality = (
        -_compute_mobility(structure) / 3
        if protein.lddt is None
        else np.nan_to_num(protein.lddt, nan=1)
    )
    noisy_quality = quality + rng.normal(0, rng.choice([0.05, 1]), len(quality))
    is_selected: BoolArray = noisy_quality.argsort().argsort() < count
    return is_selected
