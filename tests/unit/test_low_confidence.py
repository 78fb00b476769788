"""The `low confidence` notes, and the findings that they account for."""

from dataclasses import replace

import gemmi
import numpy as np
import pytest
from predicted_models import TAIL_LENGTH, write_prediction

import valdb
from valdb.archive.reconciliation import reconcile_findings
from valdb.checks.records import Finding
from valdb.report.subject import Subject

COLUMNS = {
    "chain": np.array(list("AAAABB")),
    "number": np.array([1, 2, 3, 4, 1, 2]),
    "insertion": np.full(6, ""),
    "residue": np.full(6, "ALA"),
    "plddt": np.array([90, 50, 30, 40, 45, np.nan]),
}


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    return Subject.of_file(write_prediction(tmp_path_factory.mktemp("prediction") / "model.pdb"))


def reconcile_without_other_checks(findings, columns=COLUMNS):
    return reconcile_findings(findings, columns, None, None, None)


def test_note_replaces_findings_in_run_and_has_kinds_of_its_outliers(subject):
    report = subject.report
    (note,) = (finding for finding in report.findings if finding.kind == "low confidence")
    assert (note.severity, note.first, note.last) == ("note", 0, TAIL_LENGTH - 1)
    assert {"bond length", "clash"} <= set(note.related_kinds)
    assert [finding for finding in report.findings if finding.first < TAIL_LENGTH] == [note]
    run_outliers = filter(None, report.columns["outliers"][:TAIL_LENGTH])
    assert {kind for kinds in run_outliers for kind in kinds.split(", ")} <= set(note.kinds)
    without_plddt = replace(
        report, check_columns=report.check_columns | {"plddt": np.full(128, 90)}
    )
    assert without_plddt.finding_counts["errors"] > report.finding_counts["errors"]


def test_run_ends_at_chain_boundary_and_owns_clash_with_confident_residue():
    clash = Finding("clash", "error", 0, 0, "CB of ALA 1 overlaps CB of ALA 1 in chain B", 1, 4)
    overlapping = Finding("chain break", "warning", 1, 2, "", 1)
    density = Finding("density fit", "warning", 2, 2, "", 1, check_name="density")
    *marked, first, second = reconcile_without_other_checks([clash, overlapping, density])
    assert [finding.is_explained for finding in marked] == [True, False, False]
    assert [(note.first, note.last, note.related_kinds) for note in (first, second)] == [
        (2, 3, ()),
        (4, 4, ("clash",)),
    ]
    assert second.message.endswith("clash (1) at ALA 1 in chain A, ALA 1")


def test_reconciling_is_idempotent_and_reversible():
    findings = [Finding("rotamer", "warning", 2, 2, "ALA 3 is a rotamer outlier", 1)]
    reconciled = reconcile_without_other_checks(findings)
    assert reconcile_without_other_checks(reconciled) == reconciled != findings
    without_plddt = COLUMNS | {"plddt": np.full(6, np.nan)}
    assert reconcile_without_other_checks(reconciled, without_plddt) == findings


def test_quality_with_plddt_is_track_and_export_only_with_plddt(
    subject, examples_directory, tmp_path
):
    assert "quality_with_plddt" in subject.report.display_ranges
    path, options = tmp_path / "scored.pdb", {"score": "quality_with_plddt"}
    valdb.export_structure(subject, path, "bfactor", **options)
    b_factors = [residue[0].b_iso for residue in gemmi.read_structure(str(path))[0][0]]
    assert b_factors == pytest.approx(100 * subject.report.columns["quality_with_plddt"], abs=0.01)
    assert not valdb.assess(path).has_values("plddt")
    with pytest.raises(valdb.ValdbError, match="needs pLDDT"):
        valdb.export_structure(examples_directory / "1dpx.pdb", path, "bfactor", **options)
