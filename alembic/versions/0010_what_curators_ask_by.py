"""More of each header, and each residue's fit to its map from wwPDB's report."""

from alembic import op

revision = "0010"
down_revision = "0009"

SCHEMA = """
ALTER TABLE entries ADD software text, ADD r_free double precision, ADD emdb_id text;

ALTER TABLE chains ADD uniprot text COLLATE "C";
CREATE INDEX chains_by_uniprot ON chains (uniprot) WHERE uniprot IS NOT NULL;

CREATE TABLE wwpdb_fits (
    entry_id integer,
    block integer,
    rsrz real[],
    q_score real[],
    PRIMARY KEY (entry_id, block)
);
COMMENT ON TABLE wwpdb_fits IS 'The fit to the map in a report, for 64 residues to a row.';
"""


def upgrade() -> None:
    op.execute(SCHEMA)
