"""Order and grouping of the findings of a report, and their text summary."""

from dataclasses import replace

import pytest
from atom_lists import format_atom_records, read_atoms
from structure_edits import invert_ca_chirality, scale_coordinates
from synthetic_entries import LYSOZYME_PATH, write_entry

import valdb
from valdb.checks.records import SEVERITIES, Finding
from valdb.report import summary
from valdb.report.as_text import format_report


@pytest.fixture(scope="module")
def noisy_structure(tmp_path_factory):
    return valdb.read(write_entry(tmp_path_factory.mktemp("noisy") / "1abc.pdb", noise=0.3))


def test_rare_error_kind_is_in_first_ten_groups(noisy_structure):
    report = valdb.assess(invert_ca_chirality(noisy_structure, 24))
    severity_indices = [SEVERITIES.index(finding.severity) for finding in report.findings]
    assert severity_indices == sorted(severity_indices) and severity_indices.count(0) > 30
    assert "LEU 25" in [group.label for group in report.places[:10]]
    lengths = [
        finding.size
        for finding in report.findings[: severity_indices.count(0)]
        if finding.kind == "bond length"
    ]
    assert lengths == pytest.approx(sorted(lengths, reverse=True), abs=0.01)


def test_whole_model_finding_sorts_first():
    report = valdb.assess(
        scale_coordinates(invert_ca_chirality(valdb.read(LYSOZYME_PATH), 24), 1.04)
    )
    assert [(group.label, group.worst.kind) for group in report.places[:2]] == [
        ("whole model", "scale"),
        ("LEU 25", "chirality"),
    ]


def test_groups_partition_findings_and_merge_only_chains_of_same_protein(tmp_path):
    chains = (slice(0, 129), slice(5, 120), slice(0, 129))
    report = valdb.assess(write_entry(tmp_path / "1abc.pdb", chains=chains))
    grouped_findings = [
        finding
        for group in report.places
        for equivalent_findings in group.faults
        for finding in equivalent_findings.findings
    ]
    assert sorted(grouped_findings, key=str) == sorted(report.findings, key=str)
    (group,) = (group for group in report.places if group.label == "ILE 55")
    assert sorted(group.faults[0].chains) == ["A", "B", "C"]

    names = report.check_columns["residue"].copy()
    names[-129::3] = "ALA"  # a different protein that also has ILE 55
    names[-129 + 54] = "ILE"
    mutated_report = replace(report, check_columns=report.check_columns | {"residue": names})
    chain_lists = [
        sorted(group.faults[0].chains) for group in mutated_report.places if group.label == "ILE 55"
    ]
    assert sorted(chain_lists) == [["A", "B"], ["C"]]


def test_findings_at_same_residue_form_one_group_sorted_by_severity():
    findings = [
        Finding("rotamer", "warning", 3, 3, "outlier", 4.0),
        Finding("clash", "error", 3, 3, "overlaps", 1.5, partner=9),
        Finding("weak stretch", "warning", 3, 9, "weak", 0.5),
    ]
    groups = replace(valdb.assess(LYSOZYME_PATH), raw_findings=findings).places
    assert [
        (group.label, [equivalent_findings.worst.kind for equivalent_findings in group.faults])
        for group in groups
    ] == [
        ("GLY 4", ["clash", "rotamer"]),
        ("GLY 4 to ALA 10", ["weak stretch"]),
    ]


@pytest.mark.parametrize("cutoff", [7, 10, 14])
def test_cutoff_selects_hbos_findings(noisy_structure, cutoff):
    report = valdb.assess(noisy_structure, cutoff=cutoff)
    expected_positions = [
        residue.position for residue in report.residues if (residue.hbos or 0) > cutoff
    ]
    assert (
        expected_positions
        and sorted(finding.first for finding in report.findings if finding.kind == "hbos")
        == expected_positions
    )


def test_format_report_truncates_unless_show_all(noisy_structure):
    report = valdb.assess(noisy_structure)
    default_text, full_text = format_report(report), format_report(report, show_all=True)
    assert (
        len(default_text.splitlines()) <= 100
        and "--all" in default_text
        and "--all" not in full_text
    )
    assert default_text.endswith("\n--all adds the definition of each term.")
    assert "Clashscore: Clashes per 1,000 atoms" in full_text
    assert report.findings[0].message in default_text and "Geometry outliers" in default_text
    assert all(finding.message in full_text for finding in report.findings)


def test_format_report_states_skipped_checks(tmp_path):
    complete_report = valdb.assess(LYSOZYME_PATH)
    assert summary.format_summary(complete_report).startswith("0 errors, 14 warnings")
    assert "The register is not checked" in format_report(
        complete_report
    ) and "ligands" in format_report(complete_report)

    partial_report = replace(complete_report, parameters={"hbos": "valdb-1"}, raw_findings=[])
    assert "stereochemistry has not been run" in format_report(partial_report)
    (tmp_path / "ca.pdb").write_text(
        format_atom_records([atom for atom in read_atoms(LYSOZYME_PATH) if atom.name == "CA"])
    )
    for report in (partial_report, valdb.assess(tmp_path / "ca.pdb")):
        assert "Only partly checked" in format_report(report)
        assert "0 errors" not in format_report(report)


def test_format_report_states_forced_membrane_class():
    assert "forced to none" in format_report(valdb.assess(LYSOZYME_PATH, membrane_class="none"))
