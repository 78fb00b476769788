"""The archive weighs findings as a report on the file does, whichever check ran last."""

import shutil

import pytest
from synthetic_entries import LYSOZYME_PATH

import valdb
from valdb.report.as_json import FINDING_FIELDS, serialize_findings

SELECT_FINDINGS = f"""
    SELECT {", ".join(FINDING_FIELDS)} FROM findings
    ORDER BY priority, residues DESC, kind, position, message COLLATE "C"
"""


def test_stored_evidence_equals_that_of_the_file_and_survives_rescoring_without_the_map(
    archive, simulated_example, tmp_path
):
    model_path, map_path = simulated_example[0], shutil.copy(simulated_example[1], tmp_path)
    report = valdb.assess(model_path, map=map_path)
    expected = serialize_findings(report)
    assert {row["density_support"] for row in expected} == {"supported", "unsupported", None}
    fix = next(row for row in expected if row["suggestion"])
    original_chi1 = valdb.assess(LYSOZYME_PATH).residues[19].chi1
    assert (fix["first"], fix["suggested_chi"][0] % 360) == (20, pytest.approx(original_chi1, 0.1))

    archive.ingest(model_path, map=map_path, jobs=1)
    assert archive.sql(SELECT_FINDINGS) == expected
    (tmp_path / simulated_example[1].name).unlink()
    with archive.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE check_runs SET version = 0 WHERE name <> 'reading'")
    archive.score(jobs=1)
    assert archive.sql(SELECT_FINDINGS) == expected
    assert serialize_findings(archive.report("misbuilt")) == expected
    assert archive.sql("SELECT errors, warnings FROM entry_summary") == [report.finding_counts]
