"""Migration 0016 removes what local models contributed to stored findings."""

import psycopg
import pytest
from register_shift_models import apply_affine_distortion, build_lysozyme_atoms, write_model
from schema_downgrades import DOWNGRADE_TO_0016

from valdb.archive import schema

DOWNGRADE = f"""
    {DOWNGRADE_TO_0016}
    UPDATE sequences SET protein = (SELECT id FROM sequences WHERE is_local);
    ALTER TABLE sequences DROP is_local;
    UPDATE valdb_version SET version_num = '0015';
"""
FINDINGS = """
    SELECT name, version, kind, severity, own_severity, first, message, evidence
    FROM entry_findings JOIN entries ON id = entry_id ORDER BY 1, 2, 3, 4, 5, 6, 7
"""
COUNTS = "TABLE finding_counts ORDER BY entry_id"
CLUSTERS = "SELECT entry, protein FROM protein_chains ORDER BY 1"
LOWER_SEVERITIES = """
    UPDATE entry_findings
    SET own_severity = severity, severity = 'note', evidence = %(evidence)s::text,
        message = message || '; ' || %(evidence)s::text
    WHERE evidence IS NULL AND severity = 'warning'
"""
ADD_REGISTER_FINDING = """
    INSERT INTO entry_findings (entry_id, chain, first, last, size, kind, severity, shift,
                                message, evidence, check_name)
    SELECT id, 'A', 5, 15, 11, 'register', 'error', 1,
           'probably out of register by +1: ' || %(evidence)s::text, %(evidence)s::text,
           'register'
    FROM entries
"""
LOCAL_EVIDENCE = [
    "unpublished (1.0 Å)",
    "removed/1abc (1.1 Å) and 2 more",
    "1abc.pdb (1.1 Å)",
    "2top (1.5 Å), but removed (2.0 Å) sides with the model",
]


@pytest.fixture
def connection(archive):
    with archive.engine.connect() as pooled_connection:
        driver_connection: psycopg.Connection = pooled_connection.connection.driver_connection
        yield driver_connection


def test_upgrade_removes_local_evidence_from_all_versions(archive, connection, tmp_path):
    def get_rows():
        return [connection.execute(query).fetchall() for query in (FINDINGS, COUNTS, CLUSTERS)]

    for name, atoms, resolution in (
        ("2top", apply_affine_distortion(build_lysozyme_atoms(keep=range(3, 130))), 1.5),
        ("1bad", build_lysozyme_atoms(1, keep=range(5, 130)), 3.5),
        ("1bad", build_lysozyme_atoms(2, keep=range(5, 130)), 3.5),
        ("unpublished", build_lysozyme_atoms(), 1.0),
    ):
        path = write_model(tmp_path / f"{name}.pdb", atoms, resolution)
        assert not archive.ingest(path, replace=True, jobs=1).failures
    findings, counts, clusters = get_rows()
    for evidence in LOCAL_EVIDENCE:
        connection.execute(ADD_REGISTER_FINDING, {"evidence": evidence})
    evidence = "also in 1 of 1 entry, at 1.0 Å"
    assert connection.execute(LOWER_SEVERITIES, {"evidence": evidence}).rowcount
    connection.execute("UPDATE finding_counts SET errors = errors + 4, warnings = 0")
    connection.execute(DOWNGRADE)
    connection.commit()

    schema.upgrade_schema(archive.engine)

    upgraded_findings, upgraded_counts, upgraded_clusters = get_rows()
    assert upgraded_clusters == clusters

    def select_version(rows, is_old):
        return [row for row in rows if (row[:2] == ("1bad", 1)) == is_old]

    assert select_version(upgraded_findings, False) == select_version(findings, False)
    old_findings = select_version(upgraded_findings, True)
    assert [row[-1] for row in old_findings if row[-1]] == ["2top (1.5 Å)"]
    expected = [(row[2], row[4] or row[3], row[5]) for row in select_version(findings, True)]
    assert sorted((row[2], row[3], row[5]) for row in old_findings) == sorted(expected)
    assert not any("also in" in row[6] for row in old_findings)
    severities = [row[3] for row in old_findings]
    counts[1] = (counts[1][0], severities.count("error"), severities.count("warning"))
    assert upgraded_counts == counts
