"""Migration 0017 keeps stored clashscores apart from those of the whole model."""

from component_entries import write_ligand_entry
from schema_downgrades import DOWNGRADE_TO_0016

from valdb.archive import schema
from valdb.report.summary import describe_limitations

SELECT_METRICS = """
    SELECT clashscore, geometry_score, protein_clashscore, checked_residues FROM entry_summary
"""


def test_stored_clashscore_becomes_protein_clashscore_until_rescored(archive, tmp_path):
    archive.ingest(write_ligand_entry(tmp_path / "1abc.pdb"), jobs=1)
    (expected,), expected_components = archive.sql(SELECT_METRICS), archive.sql("TABLE components")
    with archive.engine.begin() as connection:
        connection.exec_driver_sql(DOWNGRADE_TO_0016)
        connection.exec_driver_sql(
            "UPDATE check_runs SET version = 3 WHERE name = 'stereochemistry'"
        )
    schema.upgrade_schema(archive.engine)
    assert archive.sql(SELECT_METRICS) == [expected | {"clashscore": None, "geometry_score": None}]
    assert "ligands, nucleic acids" in [*describe_limitations(archive.report("1abc"))][-1]

    archive.score(jobs=1)
    assert archive.sql(SELECT_METRICS) == [expected]
    assert archive.sql("TABLE components") == expected_components != []
