"""HBOS features, terms and references, compared with biotite and with Chen & He's output."""

import csv
from dataclasses import replace

import biotite.structure as struc
import numpy as np
import pytest
from biotite.structure.io import load_structure

import valdb
from valdb import hbos
from valdb.hbos import reference
from valdb.hbos.scoring import compute_outlier_terms, summarize_scores
from valdb.ingest.reference_data import read_reference_tables
from valdb.structure.amino_acids import CB, RESIDUE_TYPES
from valdb.structure.features import DISTAL_BLOCKS, SCORED_TYPES, assign_unscored_reasons


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


def build_uniform_features(count, values):
    types = np.repeat(SCORED_TYPES, count)
    return hbos.ResidueFeatures(
        np.arange(len(types)), types, np.tile(np.float32(values), (len(types), 1))
    )


def get_unscored_reasons(structure):
    return [hbos.UNSCORED_REASONS[code] for code in assign_unscored_reasons(structure)]


def test_measure_matches_biotite(examples_directory, lysozyme):
    atoms = load_structure(examples_directory / "1dpx.pdb", altloc="occupancy")
    atoms = atoms[struc.filter_amino_acids(atoms)]
    phi, psi, _ = struc.dihedral_backbone(atoms)
    chi1 = struc.dihedral_side_chain(atoms)[:, 0]
    residues = list(struc.residue_iter(atoms))
    features = hbos.measure(lysozyme)
    assert len(features.residue) == 103
    for index, values in zip(features.residue, features.values, strict=True):
        residue = residues[index]
        block = residue[np.isin(residue.atom_name, DISTAL_BLOCKS[residue.res_name[0]].split())]
        side_chain = residue[~np.isin(residue.atom_name, ["N", "CA", "C", "O"])]
        ca = residue[residue.atom_name == "CA"].coord[0]
        distances = [
            np.linalg.norm(struc.mass_center(atom_group) - ca) for atom_group in (block, side_chain)
        ]
        angles = np.degrees([phi[index], psi[index], chi1[index]]) % 360
        assert values == pytest.approx([*distances, *angles], abs=2e-3)


def test_outlier_term_is_five_below_min_density_and_at_most_three_above():
    assert compute_outlier_terms(np.array([1, 0.1, 0.001, 0.00099, 0])) == pytest.approx(
        [0, 1, 3, 5, 5]
    )


def test_distance_beyond_histogram_range_gets_max_term():
    hbos_reference = reference.build_hbos_reference(
        "uniform", "test", [build_uniform_features(2000, [3, 2, 300, 140, 60])]
    )
    scores = hbos.score(build_uniform_features(1, [1e9, 10, 300, 144.9, 65]), hbos_reference)
    assert scores.terms.tolist() == [[5, 5, 0, 0, 5]] * 18


def test_build_reference_requires_2000_residues_per_type():
    features = build_uniform_features(2000, [3, 2, 300, 140, 60])
    last_tryptophan = np.flatnonzero(features.residue_type == RESIDUE_TYPES.index("TRP"))[-1]
    with pytest.raises(valdb.ValdbError, match="only 1,999 TRP"):
        reference.build_hbos_reference(
            "sparse", "test", [features[features.residue != last_tryptophan]]
        )


def test_assign_unscored_reasons_identifies_all_causes(lysozyme):
    is_retained = ~((lysozyme.atom_residue == 4) & (lysozyme.atom_slot == CB))
    is_modified = np.arange(len(lysozyme)) == 11
    xyz = lysozyme.xyz + 5.0 * (lysozyme.atom_residue >= 19)[:, None]
    edited = replace(
        lysozyme,
        xyz=xyz[is_retained],
        atom_residue=lysozyme.atom_residue[is_retained],
        atom_slot=lysozyme.atom_slot[is_retained],
        modified=is_modified,
    )
    changed_reasons = {
        index: after
        for index, (before, after) in enumerate(
            zip(get_unscored_reasons(lysozyme), get_unscored_reasons(edited), strict=True)
        )
        if before != after
    }
    assert changed_reasons == {
        4: "missing atoms",
        11: "modified residue",
        18: "chain end or break",
        19: "chain end or break",
    }


def test_summarize_scores_excludes_score_equal_to_cutoff():
    features = build_uniform_features(1, [3, 2, 300, 140, 60])
    totals = np.float32([0, 8, 8.0001, 10, 10.0001, 25] * 3)
    counts = summarize_scores(
        hbos.HbosScores(features, np.zeros((18, 5)), totals), np.ones(18, bool)
    )
    assert [counts[f"over_{cutoff}"] for cutoff in (8, 10)] == [12, 6]
    assert counts["above"].tolist() == [(totals > np.float64(k / 10)).sum() for k in range(251)]


def test_score_reproduces_published_output_for_5a1a(shared_directory):
    structure = valdb.read(shared_directory / "hbos/5a1a.cif.gz")
    features = hbos.measure(structure)
    features = features[structure.chain[features.residue] == 0]
    scores = hbos.score(
        features, read_reference_tables(shared_directory / "hbos/reference", "published")
    )
    with (shared_directory / "hbos/5a1a-chain-A.csv").open() as file:
        rows = list(csv.reader(file))
    assert structure.number[features.residue].tolist() == [int(row[2]) for row in rows]
    expected = np.array([row[4:14] for row in rows], float)
    assert len(expected) == 872
    assert features.values == pytest.approx(expected[:, [1, 0, 2, 3, 4]], abs=2e-3)
    assert scores.terms == pytest.approx(expected[:, 5:], abs=1e-4)
