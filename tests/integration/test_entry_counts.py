"""Stored per-entry counts equal a recount of the underlying rows."""

import gzip
import re
from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path

from component_entries import write_dna_model
from synthetic_entries import (
    LYSOZYME_PATH,
    write_entry,
    write_incomplete_models,
    write_validation_report,
)

import valdb
from valdb.checks.records import Finding
from valdb.report.as_json import serialize_report
from valdb.report.summary import build_summary_row, has_severity_at_least

RECOUNT_QUERY = """
    SELECT count(*) FILTER (WHERE severity = 'error') AS errors,
           count(*) FILTER (WHERE severity = 'warning') AS warnings
    FROM findings
"""


def test_score_updates_error_and_warning_counts(archive):
    archive.ingest(LYSOZYME_PATH.with_name("membrane_model_shifted.pdb"), scores="hbos", jobs=1)
    before = archive.sql("SELECT errors, warnings FROM entry_summary")
    assert before == [{"errors": None, "warnings": None}]
    archive.score(jobs=1)
    (after,) = archive.sql("SELECT errors, warnings FROM entry_summary")
    assert before != [after] == archive.sql(RECOUNT_QUERY)
    assert after.items() <= serialize_report(archive.report("membrane_model_shifted")).items()


def test_wwpdb_totals_count_distinct_chains_separately(archive, tmp_path):
    path = write_entry(tmp_path / "1abc.pdb", noise=0.3, chains=(slice(None),) * 2)
    clashes = {number: [("", "<clash/>")] for number in range(1, 60)}
    report = write_validation_report(
        tmp_path / "1abc_validation.xml.gz", valdb.read(LYSOZYME_PATH), clashes
    )
    chain_a_xml = gzip.decompress(report.read_bytes()).decode()
    chain_b_xml = "".join(re.findall("<Modelled.*Subgroup>", chain_a_xml)).replace(
        'chain="A"', 'chain="B"'
    )
    report.write_bytes(
        gzip.compress(chain_a_xml.replace("</report>", f"{chain_b_xml}</report>").encode())
    )
    archive.ingest(path, scores="hbos", jobs=1)
    archive.ingest(report, jobs=1)
    kinds = {"both_flag": (1, 1), "hbos_only": (1, 0), "wwpdb_only": (0, 1), "neither": (0, 0)}
    expected_counts = Counter(
        (residue.hbos > 10, residue.wwpdb_rank > 0)
        for residue in archive.report("1abc").residues
        if residue.chain == "A" and residue.hbos is not None
    )
    (row,) = archive.sql("TABLE wwpdb_totals")
    assert row["residues"] == 2 * row["distinct_residues"] == 2 * expected_counts.total()
    assert all(
        row[f"distinct_{kind}"] == expected_counts[flags] > 0 for kind, flags in kinds.items()
    )
    with archive.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE entries SET obsolete = true")
    assert archive.sql("TABLE wwpdb_totals") == []


def test_incomplete_entries_have_one_status_in_every_interface(archive, tmp_path):
    archive.ingest(write_incomplete_models(tmp_path), LYSOZYME_PATH, jobs=1)
    archive.ingest(LYSOZYME_PATH, name="only_hbos", scores="hbos", jobs=1)
    archive.ingest(LYSOZYME_PATH, name="geometry", scores=["hbos", "stereochemistry"], jobs=1)
    rows = archive.sql("SELECT entry, status, status_reason, errors, warnings FROM entry_summary")
    assert {row["entry"]: (row["status"], row["status_reason"], row["errors"]) for row in rows} == {
        "1dpx": ("checked", None, 0),
        "trace": ("incomplete", "129 of 129 residues could not be judged", None),
        "dna": ("incomplete", "10 of 10 residues could not be judged", None),
        "only_hbos": ("incomplete", "without stereochemistry, qmeanbrane, register", None),
        "geometry": ("incomplete", "without qmeanbrane, register", 0),
    }
    for row in rows:
        report = archive.report(row["entry"])
        assert row.items() <= serialize_report(report).items()
        summary = build_summary_row(row["entry"], report)
        assert row.items() <= (summary | {"status_reason": summary["reason"]}).items()
    archive.score(jobs=1)
    incomplete = archive.sql("SELECT entry, errors FROM entry_summary WHERE status <> 'checked'")
    assert {row["entry"]: row["errors"] for row in incomplete} == {"trace": None, "dna": None}


def test_error_in_model_without_counts_reaches_fail_on_threshold(tmp_path):
    trace, _ = write_incomplete_models(tmp_path)
    report = valdb.assess(trace)
    assert not has_severity_at_least(build_summary_row("trace", report), "warning")
    error = Finding("register", "error", 0, 9, "out of register", 10)
    row = build_summary_row("trace", replace(report, raw_findings=[error]))
    assert row["errors"] is None
    assert has_severity_at_least(row, "error")


def test_unchecked_residues_do_not_lower_rates(archive, tmp_path):
    lines = write_entry(tmp_path / "1abc.pdb", noise=0.3).read_text().splitlines(keepends=True)
    (tmp_path / "1abc.pdb").write_text(
        "".join(
            line
            for line in lines
            if not line.startswith("ATOM") or int(line[22:26]) <= 80 or line[12:16] == " CA "
        )
    )
    write_dna_model(tmp_path / "dna.pdb", mirror=True)
    archive.ingest(tmp_path, jobs=1)
    partial_trace, dna = archive.sql("SELECT * FROM entry_summary ORDER BY entry")
    (trace_outlier,) = archive.sql(
        "SELECT outliers FROM residue_scores WHERE number > 80 AND outlier_rank IS NOT NULL"
    )
    assert trace_outlier["outliers"]  # a residue with an outlier counts as checked
    assert (partial_trace["residues"], partial_trace["checked_residues"]) == (129, 81)
    assert (dna["residues"], dna["checked_residues"]) == (0, 3)
    expected_rate = 100 * partial_trace["warnings"] / 81
    (trend,) = archive.trends(measures=["warnings"], split=date(1970, 1, 1)).adjusted
    query = (Path(__file__).parents[2] / "sql/examples/11_entries_to_distrust.sql").read_text()
    (ranked,) = archive.sql(query.replace("'1dpx'", "'1abc'"))
    assert trend["rate_after"] == ranked["warnings_in_100"] == expected_rate > 0
