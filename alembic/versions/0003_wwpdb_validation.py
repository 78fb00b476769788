"""wwPDB's validation reports."""

from alembic import op

revision = "0003"
down_revision = "0002"

SCHEMA = """
-- Their columns move, which CREATE OR REPLACE does not allow.
DROP VIEW IF EXISTS anomalies, residue_scores, residue_versions;

CREATE TABLE wwpdb_reports (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    ramachandran_outliers integer NOT NULL,
    rotamer_outliers integer NOT NULL,
    compared integer NOT NULL,
    flagged integer NOT NULL,
    anomalies integer,
    flagged_anomalies integer,
    sha256 bytea NOT NULL,
    content bytea NOT NULL
);
COMMENT ON TABLE wwpdb_reports IS
    'Each report as it came, with counts over the residues that both it and HBOS judge.';

CREATE TABLE wwpdb_outliers (
    entry_id integer,
    position integer,
    kinds text[],
    PRIMARY KEY (entry_id, position)
);
COMMENT ON TABLE wwpdb_outliers IS
    'Residues that a report flags and, with NULL kinds, those that it leaves out.';
"""


def upgrade() -> None:
    op.execute(SCHEMA)
