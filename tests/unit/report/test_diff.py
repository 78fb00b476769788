"""`valdb.diff` on edited copies of lysozyme."""

from dataclasses import replace

import gemmi
import numpy as np
import pytest
from atom_lists import build_structure
from component_models import build_component
from model_versions import (
    parse_gemmi_structure,
    read_gemmi_structure,
    rotate_and_renumber,
    rotate_side_chain,
)
from structure_edits import build_translated_copies, move_atoms, reverse_chain_order

import valdb
from valdb.api.diff import diff_targets
from valdb.checks.records import Finding
from valdb.report.diff import build_diff
from valdb.report.diff_output import build_metric_rows, format_diff, serialize_diff
from valdb.structure.model_mapping import map_model_residues, mask_changed_sites
from valdb.structure.structure import select_residues

PHE_38 = 37


def score_model(structure):
    return valdb.assess(structure), structure


def diff_scored(old, new):
    return build_diff(*zip(old, new, strict=True), ("old", "new"))


def edit_findings(scored, edit):
    report, structure = scored
    return replace(report, raw_findings=edit(report.raw_findings)), structure


@pytest.fixture(scope="module")
def gemmi_model(examples_directory):
    return read_gemmi_structure(examples_directory / "1dpx.pdb")


@pytest.fixture(scope="module")
def original(gemmi_model):
    return score_model(parse_gemmi_structure(gemmi_model))


@pytest.fixture(scope="module")
def clashing(original):
    return score_model(rotate_side_chain(original[1], PHE_38, 120))


@pytest.fixture(scope="module")
def moved(gemmi_model):
    return score_model(parse_gemmi_structure(rotate_and_renumber(gemmi_model, seed=1)))


def test_rotated_side_chain_gives_new_findings_and_worse_metrics(original, clashing):
    diff = diff_scored(original, clashing)
    assert diff.new[0].finding[:3] == ("clash", "error", PHE_38)
    assert diff.has_new_finding("error")
    assert len(diff.new) + sum(change.model == "new" for change in diff.remaining) == len(
        clashing[0].findings
    )
    document = serialize_diff(diff)
    assert (document["new"][0]["residue"], document["new"][0]["first"]) == ("PHE", 38)
    old, new = (scored[0].measures["clashscore"] for scored in (original, clashing))
    assert document["metrics"]["clashscore"] == {"old": old, "new": new, "change": new - old}
    [line] = [line for line in format_diff(diff).splitlines() if line.startswith("Clashscore")]
    assert line.endswith("worse")


def test_repair_in_another_frame_fixes_the_findings(clashing, moved):
    diff = diff_scored(clashing, moved)
    assert diff.fixed[0].finding[:3] == ("clash", "error", PHE_38)
    assert not diff.has_new_finding("warning")


def test_rotated_and_renumbered_copy_has_no_fixed_or_new_finding(original, moved):
    for diff in diff_scored(original, moved), diff_scored(moved, original):
        assert diff.new == diff.fixed == diff.removed == []
        assert len(diff.remaining) > 10
        assert {change.reason for change in diff.not_compared} == {
            "the models are in different frames"
        }


def test_finding_that_flips_on_unchanged_atoms_is_neither_fixed_nor_new(original, moved):
    without_clashes = edit_findings(
        moved, lambda findings: [finding for finding in findings if finding.kind != "clash"]
    )
    assert not diff_scored(original, without_clashes).fixed
    assert not diff_scored(without_clashes, original).new


def test_weak_segment_far_from_the_changed_atoms_is_new(original, clashing):
    far = int(np.linalg.norm(original[1].ca - original[1].ca[PHE_38], axis=1).argmax())
    segment = Finding("weak stretch", "warning", far, far, "", 0.5, check_name="qmeanbrane")
    weakened = edit_findings(clashing, lambda findings: [*findings, segment])
    assert "weak stretch" in [change.finding.kind for change in diff_scored(original, weakened).new]
    assert not diff_scored(clashing, weakened).new


def test_changed_altloc_label_changes_the_site(original):
    old = original[1].atomic_model
    new = replace(old, altloc=np.where(old.residue_index == PHE_38, b"B", old.altloc))
    transform = map_model_residues(original[1], original[1]).transform
    assert not mask_changed_sites(old, old, transform)[1].any()
    assert mask_changed_sites(old, new, transform)[1][PHE_38]


def test_error_that_becomes_a_note_remains_with_its_old_severity(clashing):
    notes = [finding._replace(severity="note") for finding in clashing[0].raw_findings]
    diff = diff_scored(clashing, edit_findings(clashing, lambda _: notes))
    assert {change.reason for change in diff.remaining} == {"was an error", "was a warning", None}


def test_metric_at_equal_distance_from_ideal_is_neither_better_nor_worse(original):
    diff = diff_scored(original, original)
    metrics = {"scale": diff.metrics["scale"]._replace(old=1.001, new=0.999)}
    [row] = build_metric_rows(replace(diff, metrics=metrics))
    assert (row["change"], row["direction"]) == ("−0.002", "")


def test_directory_is_rejected_as_such(tmp_path, monkeypatch):
    monkeypatch.setenv("VALDB_HOME", str(tmp_path))
    with pytest.raises(valdb.ValdbError, match="this is a directory"):
        diff_targets(str(tmp_path), str(tmp_path))


def test_note_that_becomes_an_error_is_new(original, clashing):
    notes = [finding._replace(severity="note") for finding in clashing[0].raw_findings]
    diff = diff_scored(edit_findings(original, lambda _: notes), clashing)
    assert diff.has_new_finding("error")
    assert (diff.new[0].old_severity, diff.new[0].reason) == ("note", "was a note")


@pytest.mark.parametrize(
    ("first_deleted_atom", "reason"),
    [(0, "PHE 38 was deleted"), (5, "atoms of PHE 38 were deleted or have no occupancy")],
)
def test_findings_of_deleted_atoms_are_not_fixed(gemmi_model, clashing, first_deleted_atom, reason):
    model = gemmi_model.clone()
    del model[0][0][PHE_38][first_deleted_atom:]
    diff = diff_scored(clashing, score_model(parse_gemmi_structure(model)))
    assert (diff.removed[0].finding.severity, diff.removed[0].reason) == ("error", reason)
    assert not [change for change in diff.fixed if change.finding.first == PHE_38]


def test_outlier_that_merges_into_another_finding_is_not_fixed(original):
    rotated = rotate_side_chain(original[1], 1, 60)
    atom = rotated.atom_index[1].max()
    cb = rotated.xyz[atom - 2]
    stretched = move_atoms(rotated, atom, cb + 1.25 * (rotated.xyz[atom] - cb))
    diff = diff_scored(
        score_model(move_atoms(rotated, atom, rotated.xyz[atom])), score_model(stretched)
    )
    assert "rotamer" in diff.new[0].finding.related_kinds
    assert "rotamer" not in {change.finding.kind for change in diff.fixed}


def test_unrelated_proteins_are_rejected(examples_directory, original):
    other = valdb.read(examples_directory / "membrane_model.pdb")
    with pytest.raises(valdb.ValdbError, match="old and new are not models of the same molecule"):
        diff_scored(original, (original[0], other))


def test_different_parameters_are_stated(original):
    report, structure = original
    other = replace(report, parameters={**report.parameters, "hbos": "custom"}), structure
    assert any("and custom for new" in note for note in diff_scored(original, other).notes)


def test_shuffled_waters_are_paired_by_position(gemmi_model, original):
    model = rotate_and_renumber(gemmi_model, seed=2)
    waters = [residue for chain in model[0] for residue in chain if residue.is_water()]
    positions = [gemmi.Position(*water[0].pos.tolist()) for water in waters]
    for water, position in zip(waters, positions[::-1], strict=True):
        water[0].pos = position + gemmi.Position(0.3, 0, 0)
    old, new = original[1], parse_gemmi_structure(model)
    partner = map_model_residues(old, new).partner
    old_waters, new_waters = (
        np.flatnonzero(structure.atomic_model.residue_name == "HOH") for structure in (old, new)
    )
    assert partner[old_waters].tolist() == new_waters[::-1].tolist()


def test_unassigned_trace_is_paired_with_its_full_model(gemmi_model, original):
    model = gemmi_model.clone()
    for residue in model[0][0].get_polymer():
        residue.trim_to_alanine()
        residue.name = "UNK"
    partner = map_model_residues(parse_gemmi_structure(model), original[1]).partner
    assert partner.tolist() == list(range(len(partner)))


def test_copies_of_a_chain_are_paired_by_position(original):
    fragment = select_residues(original[1], original[1].number <= 20)
    trimer = build_translated_copies(fragment, [[0, 0, 0], [40, 0, 0], [0, 70, 0]])
    partner = map_model_residues(trimer, reverse_chain_order(trimer).structure).partner
    assert partner.tolist() == np.arange(60).reshape(3, 20)[::-1].ravel().tolist()


def test_nucleotides_are_paired_by_sequence_after_a_deletion():
    def build_strand(chain, start, offset):
        return build_structure(
            [
                replace(atom, xyz=atom.xyz + offset + [9 * index, index**2, 0])
                for index, name in list(enumerate("GCAUUAGCCA"))[start:]
                for atom in build_component(name, chain, index - start + 1)
            ]
        )

    mapping = map_model_residues(build_strand("A", 0, 0), build_strand("B", 2, 30))
    assert mapping.partner.tolist() == [-1, -1, *range(8)]
    assert not mapping.is_same_frame
