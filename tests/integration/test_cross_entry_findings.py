"""Sequence clusters, register findings and severity adjustment as archive entries change."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from atom_lists import BACKBONE_ATOM_NAMES, transform_atoms
from fault_injection import compute_table_digests
from register_shift_models import (
    apply_affine_distortion,
    build_lysozyme_atoms,
    generate_random_sequence,
    mutate_sequence,
    write_model,
)
from synthetic_density import write_simulated_map

import valdb
from valdb.archive import cross_entry_findings, entry_storage, sequence_clusters, sync_state
from valdb.checks.registry import CHECK_NAMES
from valdb.postgres.connection import open_snapshot, open_transaction
from valdb.report.as_text import format_report
from valdb.structure.amino_acids import ONE_LETTER_CODES, RESIDUE_TYPES

SCORES = ["hbos", "register"]
RESULT_QUERIES = (
    "SELECT * FROM findings ORDER BY entry, position, kind, message",
    "SELECT entry, chain, protein FROM protein_chains ORDER BY 1, 2",
    "SELECT protein, protein_position, entry, number FROM protein_residues ORDER BY 3, 4",
    "SELECT entry, errors, warnings FROM entry_summary ORDER BY 1",
)


@pytest.fixture
def ingest_model(archive, tmp_path):
    def ingest_model(name, resolution, shift=0, scores=SCORES, **model_options):
        path = write_model(
            tmp_path / f"{name}.pdb", build_lysozyme_atoms(shift, **model_options), resolution
        )
        assert not archive.ingest(path, scores=scores, jobs=1).failures
        return path

    return ingest_model


def load_register_findings(archive):
    rows = archive.sql("SELECT * FROM findings WHERE kind = 'register'")
    return {row["entry"]: (row["severity"], row["shift"], row["evidence"]) for row in rows}


def load_error_count(archive, entry):
    return archive.sql(f"SELECT errors FROM entry_summary WHERE entry = '{entry}'")[0]["errors"]


def test_register_finding_updates_when_references_are_added_or_removed(archive, ingest_model):
    ingest_model("1bad", 3.5, shift=1, scores=CHECK_NAMES)
    assert load_register_findings(archive) == {}
    ingest_model("2mid", 3.2)
    assert load_register_findings(archive) == {"1bad": ("warning", 1, "2mid (3.2 Å)")}
    ingest_model("3top", 1.9)
    assert load_register_findings(archive) == {"1bad": ("error", 1, "3top (1.9 Å) and 1 more")}
    initial_error_count = load_error_count(archive, "1bad")
    with open_transaction(archive.engine) as connection:
        sync_state.update_obsolete_flags(connection, {"3top": []})
    assert archive.status()["stale"]["register"] == 3
    archive.score(scores=SCORES, jobs=1)
    assert archive.status()["stale"]["register"] == 0
    assert load_register_findings(archive) == {"1bad": ("warning", 1, "2mid (3.2 Å)")}
    assert load_error_count(archive, "1bad") == initial_error_count - 1
    archive.remove("2mid")
    assert load_register_findings(archive) == {}


def test_shift_that_the_map_contradicts_is_a_note(archive, tmp_path, ingest_model):
    ingest_model("1bad", 1.9, shift=1)
    path = ingest_model("2low", 3.5, scores=CHECK_NAMES)
    assert load_register_findings(archive)["2low"][0] == "error"
    data = write_simulated_map(tmp_path / "2low.mrc", valdb.read(path))
    archive.ingest(path, **data.to_options(), jobs=1)
    assert load_register_findings(archive)["2low"][0] == "note"
    report = archive.report("2low")
    assert [finding.severity for finding in report.findings if finding.shift] == ["note"]
    counts = archive.sql("SELECT errors, warnings FROM entry_summary WHERE entry = '2low'")
    assert counts == [report.finding_counts]


def test_independent_conflicting_reference_downgrades_shift_to_note(
    archive, tmp_path, ingest_model
):
    paths = [
        write_model(tmp_path / f"1a{index:02}.pdb", build_lysozyme_atoms(), 1 + index / 20)
        for index in range(10)
    ]
    archive.ingest(paths, scores=SCORES, jobs=1)
    path = ingest_model("2low", 3.8, shift=4)
    assert load_register_findings(archive)["2low"][0] == "error"
    ingest_model("3act", 2.3, shift=4)
    assert load_register_findings(archive)["2low"][0] == "error"  # 3act has the coordinates of 2low
    archive.remove("3act")
    archive.ingest(
        write_model(tmp_path / "3act.pdb", apply_affine_distortion(build_lysozyme_atoms(4)), 2.3),
        scores=SCORES,
        jobs=1,
    )
    assert load_register_findings(archive)["2low"][0] == "note"
    assert load_register_findings(archive)["2low"][2].endswith(
        "but 3act (2.3 Å) sides with the model"
    )
    (assessed_finding,) = (
        finding for finding in archive.assess(path).findings if finding.kind == "register"
    )
    assert assessed_finding in archive.report("2low").findings


def test_register_findings_follow_latest_entry_version(archive, tmp_path, ingest_model):
    ingest_model("1top", 1.5)
    ingest_model("model", 3.5, shift=-1)
    ingest_model("model", 3.5)
    assert load_register_findings(archive) == {}
    archive.remove("model", latest_only=True)
    assert load_register_findings(archive) == {"model": ("error", -1, "1top (1.5 Å)")}


def test_cluster_positions_are_independent_of_residue_numbers(
    archive, tmp_path, ingest_model, examples_directory
):
    ingest_model("1all", 2.0)
    fragment = [
        atom for atom in build_lysozyme_atoms(keep=range(10, 120)) if not 60 < atom.number < 70
    ]
    renumbered = [replace(atom, number=atom.number + 1000) for atom in fragment]
    archive.ingest(
        write_model(tmp_path / "2cut.pdb", renumbered, 2.5),
        examples_directory / "membrane_model.pdb",
        scores=SCORES,
        jobs=1,
    )
    rows = archive.sql("SELECT * FROM protein_residues WHERE entry = '2cut'")
    assert len(rows) == 101
    assert all(row["protein_position"] == row["number"] - 1000 for row in rows)
    cluster_ids = {row["entry"]: row["protein"] for row in archive.sql("TABLE protein_chains")}
    assert cluster_ids["1all"] == cluster_ids["2cut"] == rows[0]["protein"]
    assert len(set(cluster_ids.values())) == 2
    precursor = "MRSLLILVLCFLPLAALG" + valdb.read(examples_directory / "1dpx.pdb").sequences[0]
    with open_snapshot(archive.engine) as connection:
        assert sequence_clusters.find_cluster_ids(connection, precursor) == [cluster_ids["1all"]]
        assert sequence_clusters.find_cluster_ids(connection, precursor[50:100]) == [
            cluster_ids["1all"]
        ]
        assert sequence_clusters.find_cluster_ids(connection, precursor[::-1]) == []


def test_recurring_outlier_is_downgraded_until_references_are_removed(archive, tmp_path):
    distorted = [
        replace(atom, xyz=atom.xyz + 0.6 * ((atom.number, atom.name) == (34, "CZ")))
        for atom in build_lysozyme_atoms()
    ]
    archive.ingest(write_model(tmp_path / "1own.pdb", distorted, 3.0), jobs=1)
    query = "SELECT severity, evidence, message FROM findings WHERE entry = '1own' AND first = 34"
    original_rows = archive.sql(query)
    assert original_rows and not any(
        row["evidence"] or row["severity"] == "note" for row in original_rows
    )
    references = [
        ("2top", distorted, 1.2),
        ("3top", distorted, 1.4),
        ("4top", build_lysozyme_atoms(), 1.6),
    ]
    archive.ingest(
        (
            write_model(tmp_path / f"{name}.pdb", apply_affine_distortion(atoms), resolution)
            for name, atoms, resolution in references
        ),
        jobs=1,
    )
    adjusted_rows = archive.sql(query)
    assert {row["evidence"] for row in adjusted_rows} == {
        "also in 2 of 3 entries, the best at 1.2 Å"
    }
    assert not any(row["severity"] == "error" for row in adjusted_rows)
    archive.remove("2top", "3top")
    assert sorted(map(str, archive.sql(query))) == sorted(map(str, original_rows))


def test_coordinate_copy_does_not_change_findings_or_evidence(archive, tmp_path, ingest_model):
    ingest_model("1bad", 2.9, shift=1, scores=CHECK_NAMES)
    ingest_model("2top", 1.5, scores=CHECK_NAMES)
    query = "SELECT * FROM findings WHERE entry = '1bad' ORDER BY position, kind, message"
    expected_rows = archive.sql(query)
    assert load_register_findings(archive) == {"1bad": ("error", 1, "2top (1.5 Å)")}
    path = ingest_model("round2", 2.9, shift=1, scores=CHECK_NAMES)
    ingest_model("0copy", 1.5, scores=CHECK_NAMES)
    assert archive.sql(query) == expected_rows
    assert load_register_findings(archive)["round2"] == load_register_findings(archive)["1bad"]
    assessed_report = archive.assess(path.rename(tmp_path / "round3.pdb"))
    expected_findings = sorted((row["severity"], row["message"]) for row in expected_rows)
    assert (
        sorted((finding.severity, finding.message) for finding in assessed_report.findings)
        == expected_findings
    )


def test_copy_with_different_register_gets_note(archive, ingest_model):
    ingest_model("1top", 2.0)
    ingest_model("rebuilt", 2.0, shift=1)
    assert load_register_findings(archive)["rebuilt"] == ("note", 1, "1top (2.0 Å)")


def test_results_are_independent_of_ingestion_order(archive, create_database, tmp_path):
    paths = [
        write_model(
            tmp_path / f"1e{index:02}.pdb",
            build_lysozyme_atoms(index % 3 - 1, keep=range(index, 130)),
            1.4 + index * 7 % 13 / 5,
        )
        for index in range(1, 13)
    ]
    archive.ingest(paths, scores=SCORES, jobs=1)
    assert len(load_register_findings(archive)) > 4
    expected = list(map(archive.sql, RESULT_QUERIES))
    temporary_path = write_model(tmp_path / "9out.pdb", build_lysozyme_atoms(2), 1.0)
    for mode in ("sequential", "parallel", "queued"):
        with valdb.Archive(create_database()) as other_archive:
            other_archive.ingest(temporary_path, scores=SCORES, jobs=1)
            if mode == "sequential":
                for path in paths[::-1]:
                    other_archive.ingest(path, scores=SCORES, jobs=1)
            elif mode == "parallel":
                other_archive.ingest(paths[::-1], scores=SCORES, jobs=3)
            else:
                other_archive.ingest(paths[::-1], scores=SCORES, queue=True)
                other_archive.work(until_empty=True, jobs=3)
            assert other_archive.sql("SELECT count(*) FROM protein_chains") == [{"count": 13}], mode
            other_archive.remove("9out")
            assert list(map(other_archive.sql, RESULT_QUERIES)) == expected, mode


def test_refresh_waits_for_transaction_that_modifies_entry(archive, ingest_model):
    ingest_model("1bad", 3.5, shift=1)
    ingest_model("2top", 1.5)
    with open_transaction(archive.engine) as connection:
        sync_state.update_obsolete_flags(connection, {"2top": []})
    with ThreadPoolExecutor(1) as executor, archive.engine.connect() as writer:
        entry_storage.invalidate_comparisons(writer, [1])
        refresh = executor.submit(cross_entry_findings.refresh_cross_entry_findings, archive.engine)
        with pytest.raises(TimeoutError):
            refresh.result(0.3)
        writer.rollback()
        refresh.result(30)
    assert load_register_findings(archive) == {}


def test_score_adds_register_check_to_stored_entries(archive, tmp_path):
    paths = [
        write_model(tmp_path / "1bad.pdb", build_lysozyme_atoms(1), 3.5),
        write_model(tmp_path / "2top.pdb", build_lysozyme_atoms(), 2),
    ]
    archive.ingest(paths, scores=["hbos"], jobs=1)
    assert archive.sql("TABLE protein_chains") == []
    archive.score(scores=SCORES, jobs=1)
    assert load_register_findings(archive) == {"1bad": ("error", 1, "2top (2.0 Å)")}


def test_report_command_compares_with_archive_or_reference_file(
    archive, run_valdb, ingest_model, tmp_path
):
    ingest_model("1top", 1.9)
    assert "register is not checked" in format_report(archive.report("1top"))
    path = write_model(tmp_path / "mine.v2.pdb", build_lysozyme_atoms(-1), 3.4)
    text = run_valdb("report", path).stdout
    assert (
        "probably out of register by −1: 1top (1.9 Å)" in text
        and "register is not checked" not in text
    )
    report_json = json.loads(run_valdb("report", "1top", "--against", path, "--json").stdout)
    (finding,) = (finding for finding in report_json["findings"] if finding["kind"] == "register")
    assert (finding["severity"], finding["shift"]) == ("note", 1)


def test_remove_last_reference_restores_all_tables(archive, ingest_model):
    ingest_model("model", 3.5, shift=1, scores=CHECK_NAMES)
    expected_digests = compute_table_digests(os.environ["VALDB_DATABASE_URL"])
    ingest_model("1top", 1.5, scores=CHECK_NAMES)
    archive.remove("1top")
    assert compute_table_digests(os.environ["VALDB_DATABASE_URL"]) == expected_digests


def test_earlier_refinement_rounds_do_not_downgrade_findings(archive, tmp_path, ingest_model):
    ingest_model("1top", 1.5)
    for name, resolution in (("round1", 2.9), ("round2", 2.8), ("round3", 2.7)):
        path = ingest_model(name, resolution, shift=1, scores=CHECK_NAMES)
        assert load_register_findings(archive)[name] == ("error", 1, "1top (1.5 Å)")
    archive.remove("1top")
    for name in ("final", "3rnd"):
        path = path.rename(tmp_path / f"{name}.pdb")
        assert archive.assess(path).findings == valdb.assess(path).findings


def test_local_models_do_not_displace_pdb_references(archive, tmp_path, ingest_model):
    archive.ingest(
        write_model(tmp_path / "1top.pdb", apply_affine_distortion(build_lysozyme_atoms()), 1.5),
        jobs=1,
    )
    ingest_model("model", 2.0, scores=CHECK_NAMES)
    expected_findings = archive.report("model").findings
    assert any(finding.evidence for finding in expected_findings)
    archive.ingest(
        [
            write_model(tmp_path / f"round{index}.pdb", build_lysozyme_atoms(), 1.2)
            for index in range(8)
        ],
        scores=["stereochemistry", "register"],
        jobs=1,
    )
    assert [finding.severity for finding in archive.report("model").findings] == [
        finding.severity for finding in expected_findings
    ]


def test_entry_does_not_lower_severities_of_its_copy(archive, examples_directory, tmp_path):
    lines = (examples_directory / "1dpx.pdb").read_text().splitlines(keepends=True)
    copy_path = tmp_path / "headerless.pdb"
    copy_path.write_text("".join(line for line in lines if line.startswith(("ATOM", "HETATM"))))
    expected = valdb.assess(copy_path)
    assert expected.finding_counts["warnings"] > 0
    archive.ingest(examples_directory / "1dpx.pdb", copy_path, jobs=1)
    assert archive.assess(copy_path).findings == expected.findings
    assert archive.report("headerless").finding_counts == expected.finding_counts


def test_entry_does_not_lower_severities_of_a_copy_of_its_second_chain(archive, tmp_path):
    first_chain, second_chain = (
        apply_affine_distortion(build_lysozyme_atoms()),
        transform_atoms(build_lysozyme_atoms(), "B", translation=(80, 0, 0)),
    )
    model_path = write_model(tmp_path / "model.pdb", build_lysozyme_atoms(), 2.0)
    archive.ingest(write_model(tmp_path / "1top.pdb", first_chain, 1.5), model_path, jobs=1)
    assert any(finding.evidence for finding in archive.report("model").findings)
    archive.remove("1top")
    archive.ingest(write_model(tmp_path / "1top.pdb", first_chain + second_chain, 1.5), jobs=1)
    for report in (archive.report("model"), archive.assess(model_path)):
        assert report.compared_chain_count == 1
        assert not any(finding.evidence for finding in report.findings)


def test_local_model_is_not_a_reference(archive, tmp_path, ingest_model):
    paths = [ingest_model(name, 3.5, shift=1, scores=CHECK_NAMES) for name in ("1bad", "other")]
    expected = {path.stem: archive.report(path.stem).findings for path in paths}
    archive.ingest(
        write_model(
            tmp_path / "unpublished.pdb", apply_affine_distortion(build_lysozyme_atoms()), 1.2
        ),
        jobs=1,
    )
    for path in paths:
        stored, assessed = archive.report(path.stem), archive.assess(path)
        assert stored.findings == expected[path.stem]
        assert not any(finding.evidence for finding in assessed.findings)
        assert (
            stored.compared_chain_count == assessed.compared_chain_count == (path.stem == "other")
        )


def test_local_model_does_not_change_clusters_of_pdb_entries(archive, tmp_path):
    """The local chain is the longest, and similar to two PDB chains of different clusters."""
    residue_names = dict(zip(ONE_LETTER_CODES, RESIDUE_TYPES, strict=False))
    local_sequence = generate_random_sequence(129, seed=1)

    def ingest_backbone(name, sequence, resolution, shift=0):
        backbone = [
            replace(atom, residue=residue_names[sequence[atom.number - 1]])
            for atom in build_lysozyme_atoms(shift, keep=range(1, len(sequence) + 1))
            if atom.name in BACKBONE_ATOM_NAMES
        ]
        path = write_model(tmp_path / f"{name}.pdb", backbone, resolution)
        assert not archive.ingest(path, scores=SCORES, jobs=1).failures

    def get_pdb_rows():
        return [
            [row for row in archive.sql(query) if row["entry"] != "local"]
            for query in RESULT_QUERIES
        ]

    ingest_backbone("1bad", mutate_sequence(local_sequence[:125], 0.15, seed=1), 3.5, shift=1)
    ingest_backbone("2top", mutate_sequence(local_sequence[:125], 0.15, seed=2), 1.5)
    expected = get_pdb_rows()
    assert len({row["protein"] for row in expected[1]}) == 2
    ingest_backbone("local", local_sequence, 1.0)
    assert get_pdb_rows() == expected


def test_full_length_local_model_is_compared_with_pdb_entry_of_one_domain(archive, ingest_model):
    ingest_model("model", 3.5, shift=1, segment=range(24, 37))
    ingest_model("1top", 1.5, keep=range(1, 61))
    assert load_register_findings(archive)["model"][1:] == (1, "1top (1.5 Å)")
