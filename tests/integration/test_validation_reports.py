"""wwPDB validation reports: residue ranks, density fit and agreement with HBOS."""

from xml.etree import ElementTree

from synthetic_entries import write_entry, write_validation_report

import valdb


def test_wwpdb_rank_counts_outlier_kinds(archive, tmp_path):
    entry_path = write_entry(tmp_path / "in/1abc.pdb", noise=0.3)
    anomaly_number = valdb.assess(entry_path).anomalies[0].residue.number
    findings = {
        1: [('rota="m"', "<clash/><clash/><symm-clash/>")],
        4: [('altcode="A" rama="Favored"', ""), ('altcode="B" rama="OUTLIER"', "<bond-outlier/>")],
        anomaly_number: [('rota="OUTLIER"', "<angle-outlier/><plane-outlier/><chiral-outlier/>")],
    }
    write_validation_report(
        tmp_path / "in/1abc_validation.xml.gz",
        valdb.read(entry_path),
        findings,
        omitted_numbers=[9],
    )
    assert archive.ingest(tmp_path / "in").counts == {"new": 2}
    assert archive.ingest(tmp_path / "in").counts == {"unchanged": 2}
    residues = archive.report("1abc").residues
    assert {
        residue.number: (residue.wwpdb_rank, residue.wwpdb_outliers)
        for residue in residues
        if residue.wwpdb_rank != 0
    } == {
        1: (1, "clash"),
        4: (2, "bond length, ramachandran"),
        9: (None, None),
        anomaly_number: (3, "bond angle, chirality, planarity, rotamer"),
    }
    (row,) = archive.sql("SELECT * FROM wwpdb_agreement")
    hbos_only_rows = archive.sql("SELECT * FROM anomalies WHERE wwpdb_rank = 0")
    assert (row["both_flag"], row["hbos_only"], row["wwpdb_only"]) == (1, len(hbos_only_rows), 0)
    assert row["neither"] == 103 - 1 - len(hbos_only_rows)


def test_score_backfills_header_metadata_and_density_fit(archive, tmp_path):
    entry_path = write_entry(tmp_path / "1abc.pdb")
    remarks = "REMARK   3   PROGRAM     : REFMAC 5.8\nDBREF  1ABC A    1   129  UNP    P00698\n"
    entry_path.write_text(remarks + entry_path.read_text())
    fits = {
        1: [('rsrz="2.5"', "")],
        64: [('altcode="A" rsrz="0" Q_score="NotAvailable"', ""), ('altcode="B" rsrz="9"', "")],
        65: [('Q_score="0.61"', "")],
    }
    archive.ingest(
        entry_path,
        write_validation_report(tmp_path / "1abc_validation.xml", valdb.read(entry_path), fits),
    )

    def get_metadata_and_fits():
        report = archive.report("1abc")
        fit = {residue.number: (residue.rsrz, residue.q_score) for residue in report.residues}
        declared_fits = {number: values for number, values in fit.items() if values != (None, None)}
        return report.metadata.software, report.metadata.uniprot, declared_fits

    expected = ("REFMAC", {"A": "P00698"}, {1: (2.5, None), 64: (0, None), 65: (None, 0.61)})
    assert get_metadata_and_fits() == expected
    with archive.engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE entries SET software = NULL; UPDATE chains SET uniprot = NULL;"
            "DELETE FROM wwpdb_fits; UPDATE check_runs SET version = 1 WHERE name = 'reading'"
        )
    assert get_metadata_and_fits() == (None, {}, {})
    archive.score()
    assert get_metadata_and_fits() == expected
    assert archive.sql("SELECT software FROM entry_summary") == [{"software": "REFMAC"}]


def test_density_fit_matches_real_reports(archive, unpack_dataset):
    report_directory = unpack_dataset("wwpdb_reports") / "wwpdb_reports"
    for name, column, attribute in (("6lu7", "rsrz", "rsrz"), ("8ucv", "q_score", "Q_score")):
        archive.ingest(report_directory.glob(f"{name}*"), scores=[])
        root = ElementTree.parse(report_directory / f"{name}_validation.xml").getroot()
        declared_fits = {
            (element.get("chain"), int(element.get("resnum"))): float(element.get(attribute))
            for element in root.iterfind(f"ModelledSubgroup[@{attribute}]")
        }
        report = archive.report(name)
        actual_fits = [getattr(row, column) for row in report.residues]
        assert actual_fits == [
            declared_fits.get((row.chain, row.number)) for row in report.residues
        ]
        assert actual_fits.count(None) < 10


def test_wwpdb_agreement_is_null_until_hbos_is_scored(archive, tmp_path):
    entry_path = write_entry(tmp_path / "1abc.pdb", noise=0.3)
    report = write_validation_report(
        tmp_path / "1abc_validation.xml.gz", valdb.read(entry_path), {}
    )
    archive.ingest(entry_path, report, scores=[])
    assert archive.sql("SELECT hbos_only FROM wwpdb_agreement") == [{"hbos_only": None}]
    archive.score()
    (row,) = archive.sql("SELECT hbos_only FROM wwpdb_agreement")
    assert row["hbos_only"] == archive.report("1abc").counts.over_10 > 0


def test_ingest_report_requires_matching_coordinates(archive, tmp_path, examples_directory):
    other_structure = valdb.read(examples_directory / "membrane_model.pdb")
    report = write_validation_report(tmp_path / "1abc_validation.xml.gz", other_structure, {})
    assert "Ingest its coordinates first" in archive.ingest(report)[0].message
    archive.ingest(write_entry(tmp_path / "1abc.pdb"))
    assert "describes only" in archive.ingest(report)[0].message


def test_outlier_counts_match_totals_of_real_reports(archive, unpack_dataset):
    report_directory = unpack_dataset("wwpdb_reports") / "wwpdb_reports"
    assert archive.ingest(report_directory, scores=["hbos"]).counts == {"new": 50}
    for path in report_directory.glob("*.xml"):
        root = ElementTree.parse(path).getroot()
        for attribute, kind in (("rama", "ramachandran"), ("rota", "rotamer")):
            assessed_residues = {
                (element.get("chain"), element.get("resnum"), element.get("icode"))
                for element in root.iter("ModelledSubgroup")
                if element.get(attribute)
            }
            percent = float(root.find("Entry").get(f"percent-{attribute}-outliers"))
            outlier_rows = archive.sql(
                "SELECT * FROM residue_scores "
                f"WHERE entry = '{path.name[:4]}' AND wwpdb_outliers LIKE '%{kind}%'"
            )
            expected_count = round(percent * len(assessed_residues) / 100)
            assert len(outlier_rows) == expected_count, (path.name, kind)
