"""Interfaces between chains, and the penalty of a chain that is docked wrongly."""

from dataclasses import replace

import numpy as np
import pytest
from atom_lists import BACKBONE_ATOM_NAMES, EditableAtom, build_structure, transform_atoms
from lysozyme_dimer import read_domain_atoms
from scipy.spatial.distance import cdist

import valdb
from valdb.membrane import locate
from valdb.qmeanbrane import load_model, score
from valdb.qmeanbrane.docking_penalty import compute_docking_penalties
from valdb.qmeanbrane.interfaces import find_interchain_pairs
from valdb.qmeanbrane.scoring import find_low_quality_segments
from valdb.structure.surface import compute_accessible_surface
from valdb.training import docking

CRYSTAL_HEADER = "CRYST1  279.100  279.100  237.900  90.00  90.00  90.00 P 43 21 2\n"


@pytest.fixture(scope="module")
def domains(examples_directory):
    return read_domain_atoms(examples_directory)


def compute_quality(structure, model="default"):
    return score(structure, locate(structure, "none"), load_model(model))


def format_assembly(serial, chains, translations=(0,)):
    return (
        f"REMARK 350 BIOMOLECULE: {serial}\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: {chains}\n"
    ) + "".join(
        f"REMARK 350   BIOMT{axis} {operator:3}{x:10.6f}{y:10.6f}{z:10.6f}{x * shift:15.5f}\n"
        for operator, shift in enumerate(translations, start=1)
        for axis, (x, y, z) in enumerate(np.eye(3), start=1)
    )


def test_find_interchain_pairs_equals_brute_force():
    rng = np.random.default_rng(0)
    xyz, chain = rng.uniform(0, 20, (300, 3)), np.sort(rng.choice([0, 1, 2, 5, 9], 300))
    expected = np.argwhere((cdist(xyz, xyz) < 4) & (chain[:, None] < chain))
    assert sorted(find_interchain_pairs(xyz, chain, 4).T.tolist()) == expected.tolist()


def test_interface_area_is_accessible_area_lost_by_both_chains(domains):
    first, second, dimer = (
        compute_accessible_surface(build_structure(atoms)).residue_area
        for atoms in (*domains, domains[0] + domains[1])
    )
    lost_area = np.append(first, second) - dimer
    (interface,) = compute_quality(build_structure(domains[0] + domains[1])).interfaces
    assert (interface.chain, interface.partner_chain) == ("A", "B")
    assert interface.area == pytest.approx(lost_area.sum(), abs=0.5)
    assert interface.residue_count == np.sum(lost_area >= 1)
    assert interface.quality > 0.6


@pytest.mark.parametrize("move", [docking.rotate_chain, docking.dock_elsewhere])
def test_docked_dimer_scores_above_wrong_poses(domains, rotamer_library, move):
    dimer = build_structure(domains[0] + domains[1])
    docked = compute_quality(dimer)
    for seed in range(3):
        moved = compute_quality(move(dimer, rotamer_library, np.random.default_rng(seed)))
        assert moved.score.mean() < docked.score.mean() - 0.02
        assert all(interface.quality < 0.5 for interface in moved.interfaces)


def test_separated_chain_scores_below_same_chain_alone(domains):
    distant = transform_atoms(domains[1], "B", translation=(60, 0, 0))
    alone, separated = (
        compute_quality(build_structure(atoms)) for atoms in (domains[0], domains[0] + distant)
    )
    assert separated.interfaces == alone.interfaces == ()
    assert (separated.score[: len(alone.score)] < alone.score - 0.01).all()


def test_docking_penalty_adds_no_weak_stretch(domains):
    rng = np.random.default_rng(0)
    noisy = [replace(atom, xyz=rng.normal(atom.xyz, 0.2)) for atom in domains[1]]
    distant = transform_atoms(domains[0], "C", translation=(60, 0, 0))
    alone, separated = (valdb.assess(build_structure(atoms)) for atoms in (noisy, noisy + distant))
    expected, actual = (
        [
            (stretch.first.position, stretch.last.position)
            for stretch in report.weak_stretches
            if stretch.first.chain == "B"
        ]
        for report in (alone, separated)
    )
    assert actual == expected
    penalized = separated.columns["quality"][: alone.residue_count]
    low_segments = find_low_quality_segments(penalized, np.zeros(len(penalized)))
    assert [segment[:2] for segment in low_segments] != expected


@pytest.mark.parametrize(
    "header", [CRYSTAL_HEADER, format_assembly(1, "A") + format_assembly(2, "B")]
)
def test_separate_copy_scores_as_chain_alone(domains, header):
    copy = transform_atoms(domains[0][8:], "B", translation=(60, 0, 0))
    alone = compute_quality(build_structure(domains[0])).score
    both = compute_quality(build_structure(domains[0] + copy, header)).score
    np.testing.assert_allclose(both[: len(alone)], alone, atol=1e-4)


def test_chains_bound_to_nucleic_acid_have_no_penalty(domains):
    distant = transform_atoms(domains[1], "B", translation=(60, 0, 0))
    nucleotides = [
        EditableAtom(name, "DA", "N", number, atoms[0].xyz + offset)
        for number, atoms in enumerate((domains[0], distant), start=1)
        for name, offset in (("P", 2.0), ("C1'", 2.7))
    ]
    structure = build_structure(domains[0] + distant + nucleotides)
    no_pairs = np.empty((0, 2), int)
    assert not compute_docking_penalties(structure, np.arange(2), no_pairs, np.empty(0)).any()


def test_two_docked_pairs_that_do_not_touch_are_penalized(domains):
    shortened = [
        atom
        for atoms, chain in zip(domains, "CD", strict=True)
        for atom in transform_atoms(atoms[:-20], chain, translation=(60, 0, 0))
    ]
    structure = build_structure(domains[0] + domains[1] + shortened)
    pairs = np.array([[0, 1], [2, 3], [1, 2]])
    joined, split = (
        compute_docking_penalties(structure, np.arange(4), pairs[:count], np.ones(count))
        for count in (3, 2)
    )
    assert not joined.any()
    assert (split > 0.1).all()


@pytest.mark.parametrize("second_domain", [0, 1])
def test_chains_without_contact_lose_more_than_with_worst_interface(domains, second_domain):
    structure = build_structure(
        domains[0] + transform_atoms(domains[second_domain], "B", translation=(60, 0, 0))
    )
    touching, separated = (
        compute_docking_penalties(
            structure, np.arange(2), np.array([[0, 1]])[:count], np.zeros(count)
        )
        for count in (1, 0)
    )
    assert (separated > 1.5 * touching).all()


def test_interface_with_symmetry_copy_names_deposited_chain_first(domains):
    structure = build_structure(domains[0], format_assembly(1, "A", (0, 22)))
    assert [interface[:2] for interface in compute_quality(structure).interfaces] == [("A", "A-2")]


def test_interface_has_no_quality_with_unknown_residues_or_linear_model(domains):
    unknown = [
        replace(atom, residue="UNK") for atom in domains[1] if atom.name in BACKBONE_ATOM_NAMES
    ]
    for atoms, model in ((unknown, "default"), (domains[1], "linear")):
        (interface,) = compute_quality(build_structure(domains[0] + atoms), model).interfaces
        assert interface.quality is None
        assert interface.area > 100
