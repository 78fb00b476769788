"""Findings for poor density, from constructed Q-scores."""

from dataclasses import replace

import numpy as np
import pytest

import valdb
from valdb.density.fit import DensityFit, ResidueScores, Suggestion
from valdb.density.fit_findings import list_fit_findings
from valdb.density.support import classify_support
from valdb.structure.atomic_model import ComponentType


@pytest.fixture(scope="module")
def lysozyme(examples_directory):
    return valdb.read(examples_directory / "1dpx.pdb")


def list_findings(structure, is_poor, poor_score=0.1, good_score=0.7, suggestions=()):
    whole = np.where(is_poor, poor_score, good_score)
    part = np.where(structure.model_positions >= 0, whole, np.nan)
    scores = ResidueScores(whole, part, part)
    summary = {"q_score": float(np.nanmean(whole)), "expected_q_score": 0.6}
    reasons = np.where(np.isnan(whole), "masked in the map", None)
    fit = DensityFit(None, 2.5, scores, reasons, summary, q_score=scores)
    support = classify_support(structure.atomic_model, fit)
    return list_fit_findings(structure, fit, support, suggestions)


def test_short_loop_in_poor_density_is_one_finding(lysozyme):
    is_poor = np.isin(lysozyme.model_positions, (45, 46, 48, 49))
    (finding,) = list_findings(lysozyme, is_poor)
    assert (finding.first, finding.last, finding.density_support) == (45, 49, "unsupported")
    assert finding.message == "backbone in poor density: Q-score 0.10, against 0.70 nearby"


def test_blurred_domain_is_one_finding(lysozyme):
    is_poor = np.isin(lysozyme.model_positions, range(40, 86))
    (finding,) = list_findings(lysozyme, is_poor, poor_score=0.3)
    assert "in weak density" in finding.message
    assert abs(finding.first - 40) <= 5
    assert abs(finding.last - 85) <= 5


def test_uniformly_poor_fit_is_one_finding_for_the_whole_model(lysozyme):
    (finding,) = list_findings(lysozyme, np.ones(len(lysozyme.model_positions), bool), 0.3)
    assert finding.is_whole_model


def test_ligand_in_poor_density_is_listed_even_in_a_poor_map_but_water_is_not(lysozyme):
    types = lysozyme.atomic_model.residue_type
    findings = list_findings(lysozyme, types != ComponentType.AMINO_ACID, 0.2, good_score=0.3)
    listed_names = [finding.component.name for finding in findings if finding.component]
    is_ligand = ~np.isin(types, (ComponentType.AMINO_ACID, ComponentType.WATER))
    assert listed_names == lysozyme.atomic_model.residue_name[is_ligand].tolist() != []


def test_masked_ligand_is_listed_unless_its_polymer_is_masked_too(lysozyme):
    positions = lysozyme.model_positions
    findings = list_findings(lysozyme, positions < 0, np.nan)
    assert {finding.message for finding in findings} == {"ligand without a fit: masked in the map"}
    (finding,) = list_findings(lysozyme, positions != 0, np.nan)
    assert finding.severity == "warning"
    assert finding.message == "the fit omits 128 of 129 residues: masked in the map"


def test_poor_glycan_has_one_warning(lysozyme):
    is_sugar = np.isin(lysozyme.model_positions, (45, 46, 47, 100))
    model = lysozyme.atomic_model
    model = replace(model, residue_type=np.where(is_sugar, ComponentType.SUGAR, model.residue_type))
    scores = np.where(lysozyme.model_positions == 46, 0.0, 0.1)
    findings = list_findings(replace(lysozyme, atomic_model=model), is_sugar, scores)
    severities = {finding.first: finding.severity for finding in findings}
    assert severities == {45: "note", 46: "warning", 47: "note", 100: "warning"}


def test_tentative_rotamer_is_a_note(lysozyme):
    fix = Suggestion(5, False, "rotate", 0.3, ("SG",), np.zeros((1, 3)), (60.0,), is_tentative=True)
    (finding,) = list_findings(lysozyme, False & lysozyme.model_positions, suggestions=[fix])
    assert (finding.severity, finding.density_support, finding.suggested_chi) == (
        "note",
        None,
        (60,),
    )


def test_rscc_does_not_support_a_side_chain_with_an_unoccupied_atom(lysozyme):
    model = lysozyme.atomic_model
    is_unoccupied = (model.residue_index == 0) & (model.atom_name == b"NZ")
    model = replace(model, occupancy=np.where(is_unoccupied, 0, model.occupancy))
    scores = ResidueScores(*np.full((3, len(model.number)), 0.95))
    support = classify_support(model, DensityFit(None, 2.0, scores, None, {}))
    assert support.side_chain.is_clear[:2].tolist() == [False, True]
    assert support.main.is_clear[0]
