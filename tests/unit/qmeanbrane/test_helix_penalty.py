"""The penalty of a long, isolated helix, and the structures that are exempt from it."""

from dataclasses import replace

import numpy as np
import pytest

from valdb.membrane import locate
from valdb.qmeanbrane import load_model, score
from valdb.qmeanbrane.graph import build_residue_graph
from valdb.qmeanbrane.helix_penalty import apply_helix_penalty, compute_helix_penalty
from valdb.qmeanbrane.observations import build_observations
from valdb.structure.lddt import lddt
from valdb.structure.structure import select_residues
from valdb.training import perturbations


@pytest.fixture
def helix(complete_lysozyme, rotamer_library):
    return perturbations.build_straight_helix(complete_lysozyme, rotamer_library)


@pytest.fixture
def build_graph(rotamer_library):
    return lambda structure: build_residue_graph(
        build_observations(structure, np.arange(len(structure)), "none", None, rotamer_library)
    )


def test_straight_helix_scores_near_its_true_lddt(helix, complete_lysozyme):
    quality = score(helix, locate(helix), load_model("default")).score
    assert quality.mean() == pytest.approx(lddt(helix, complete_lysozyme).overall, abs=0.1)


def test_folded_structure_keeps_its_scores(complete_lysozyme, build_graph):
    quality = np.full(len(complete_lysozyme), 0.4, np.float32)
    assert np.array_equal(apply_helix_penalty(quality, build_graph(complete_lysozyme)), quality)


def test_penalty_falls_continuously_to_zero_as_quality_rises(helix, build_graph):
    graph = build_graph(helix)
    penalties = [compute_helix_penalty(quality, graph) for quality in np.arange(0.5, 0.85, 0.005)]
    assert penalties[0] > 1
    assert penalties[-1] == 0
    assert np.all((np.diff(penalties) <= 0) & (np.diff(penalties) > -0.1))


def test_short_helix_has_no_penalty(helix, build_graph):
    short_helix = select_residues(helix, np.arange(len(helix)) < 40)
    assert compute_helix_penalty(0.5, build_graph(short_helix)) == 0


def test_mostly_extended_chain_has_no_penalty(helix, build_graph):
    graph = build_graph(helix)
    points = graph.points.copy()
    points[40:, :, 2] *= 2
    assert compute_helix_penalty(0.5, graph._replace(points=points)) == 0


def test_damage_does_not_reduce_penalty(helix, build_graph):
    rng = np.random.default_rng(0)
    expected = compute_helix_penalty(0.5, build_graph(helix))
    for damaged in (
        perturbations.split_into_chains(helix, rng),
        select_residues(helix, np.arange(len(helix)) % 10 > 0),
        replace(helix, xyz=rng.normal(helix.xyz, 0.3).astype(helix.xyz.dtype)),
    ):
        assert compute_helix_penalty(0.5, build_graph(damaged)) == expected
