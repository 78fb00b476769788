"""Storage of findings by check, including findings on non-protein residues."""

import pytest
from synthetic_entries import LYSOZYME_PATH

from valdb.archive import entry_rows, results, tables
from valdb.checks.records import RESIDUE_ROW_FIELDS, CheckResult, Finding, ResidueId
from valdb.checks.registry import CHECKS
from valdb.report.as_json import serialize_findings
from valdb.report.as_text import format_report
from valdb.report.residues import REPORT_COLUMNS

SECOND_CHECK = CHECKS[-1]._replace(name="chemistry", summary_tables=())
LIGAND = ResidueId("A", 4, "B", "EDO")
LIGAND_CLASH = Finding(
    "clash", "error", None, None, "overlaps VAL 2", 1.5, partner=1, altloc="B", component=LIGAND
)
FINDINGS = [
    Finding("clash", "error", None, None, "atoms are coincident", 1.0),
    LIGAND_CLASH,
    Finding(
        "clash",
        "error",
        3,
        3,
        "overlaps water",
        1.2,
        partner_component=ResidueId("W", 7, "", "HOH"),
    ),
    LIGAND_CLASH._replace(size=1.1, component=LIGAND._replace(chain="L"), altloc=None),
]
"""Sorted by priority. Chain L has no amino acid."""


@pytest.fixture
def entry_name(archive):
    """Store lysozyme with `FINDINGS` from a second check, and return its name."""
    archive.ingest(LYSOZYME_PATH, jobs=1)
    (entry,) = archive.sql("SELECT id, name FROM entries")
    result = CheckResult({}, FINDINGS[::-1]).assign_check_name(SECOND_CHECK.name)
    with archive.engine.begin() as connection:
        columns = entry_rows.load_residue_columns(connection, entry["id"])
        results.delete_check_results(connection, entry["id"], [SECOND_CHECK])
        results.write_check_results(connection, entry["id"], {SECOND_CHECK: result}, columns)
    return entry["name"]


def test_rescoring_deletes_only_findings_of_rescored_check(archive, entry_name):
    query = "SELECT check_name, count(*) FROM findings WHERE kind = 'clash' GROUP BY 1 ORDER BY 1"
    expected = archive.sql(query)
    assert [row["check_name"] for row in expected] == ["chemistry", "stereochemistry"]
    with archive.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE check_runs SET version = 0 WHERE name <> 'chemistry'")
    archive.score(jobs=1)
    assert len(archive.sql("SELECT name FROM check_runs WHERE version = 0")) == 0
    assert archive.sql(query) == expected


def test_ligand_finding_round_trips_through_archive(archive, entry_name):
    report = archive.report(entry_name)
    expected = [finding._replace(check_name="chemistry") for finding in FINDINGS]
    assert [finding._replace(size=0) for finding in report.findings[:4]] == [
        finding._replace(size=0) for finding in expected
    ]
    assert [finding.is_whole_model for finding in expected] == [True, False, False, False]

    rows = serialize_findings(report)
    order = "priority, residues DESC, kind, position, message COLLATE ucs_basic"
    assert archive.sql(f"SELECT {', '.join(rows[0])} FROM findings ORDER BY {order}") == rows
    column_names = (
        "chain",
        "first",
        "first_insertion",
        "residue",
        "residues",
        "altloc",
        "partner_number",
    )
    assert [rows[1][name] for name in column_names] == ["A", 4, "B", "EDO", 1, "B", 2]
    assert (rows[2]["partner_chain"], rows[2]["partner_number"]) == ("W", 7)

    assert [(group.label, group.faults[0].chains) for group in report.places[:4]] == [
        ("whole model", []),
        ("EDO 4B", ["A"]),
        ("GLY 4", ["A"]),
        ("EDO 4B", ["L"]),
    ]
    assert "EDO 4B" in format_report(report)
    errors = archive.sql("SELECT message FROM protein_findings WHERE severity = 'error'")
    assert errors == [{"message": "overlaps water"}]


def test_residue_row_fields_include_every_declared_column():
    assert {column.name for column in REPORT_COLUMNS} <= set(RESIDUE_ROW_FIELDS)


def test_entry_rows_are_sorted_by_primary_key():
    summary_tables = [name for check in CHECKS for name in check.summary_tables]
    for name in (*summary_tables, *entry_rows.SORT_COLUMNS_BY_TABLE):
        key = tables.metadata.tables[name].primary_key.columns.keys()
        assert key == ["entry_id", *entry_rows.SORT_COLUMNS_BY_TABLE.get(name, ())]
