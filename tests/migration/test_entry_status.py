"""Migration 0015 backfills stored entries with the values that an ingest computes."""

import os

import psycopg
from alembic.script import ScriptDirectory
from synthetic_entries import LYSOZYME_PATH, write_incomplete_models, write_with_insertion_codes

from valdb.archive import schema

QUERIES = (
    "SELECT id, forced_model FROM entries",
    "TABLE incomplete_entries",
    "TABLE finding_counts",
    """SELECT entry_id, message, first_insertion, last_insertion, residue,
              partner_chain, partner_number, partner_insertion, partner_residue, check_name
       FROM entry_findings""",
)
DOWNGRADE = """
    DROP TABLE incomplete_entries, qmeanbrane_models CASCADE;
    ALTER TABLE entries DROP forced_model CASCADE;
    ALTER TABLE entry_findings
        DROP first_insertion CASCADE, DROP last_insertion CASCADE, DROP residue CASCADE,
        DROP partner_chain CASCADE, DROP partner_number CASCADE, DROP partner_insertion CASCADE,
        DROP partner_residue, DROP altloc CASCADE, DROP partner_altloc, DROP check_name CASCADE;
    INSERT INTO finding_counts SELECT entry_id, 0, 0 FROM stereochemistry_summaries
    ON CONFLICT DO NOTHING;
"""


def test_backfill_equals_ingest(archive, tmp_path):
    trace, dna = write_incomplete_models(tmp_path)
    archive.ingest(trace, jobs=1)
    archive.ingest(dna, scores="hbos", jobs=1)  # revision 0015 did not check nucleotides
    archive.ingest(write_with_insertion_codes(tmp_path / "coded.pdb"), model="paper", jobs=1)
    archive.ingest(LYSOZYME_PATH, scores="hbos", jobs=1)
    migration = ScriptDirectory(str(schema.MIGRATIONS_DIRECTORY)).get_revision("0015").module
    with psycopg.connect(os.environ["VALDB_DATABASE_URL"]) as connection:
        expected = [set(connection.execute(query)) for query in QUERIES]
        connection.execute(DOWNGRADE)
        for statement in migration.SCAN_RESIDUES, *migration.SCHEMA_CHANGES:
            connection.execute(statement)
        assert [set(connection.execute(query)) for query in QUERIES] == expected
    assert all(expected)
