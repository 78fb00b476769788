"""Chains grouped into proteins, and what the entries of one protein say of each other."""

from alembic import op

revision = "0011"
down_revision = "0010"

TABLES = """
CREATE TABLE traces (
    entry_id integer REFERENCES entries ON DELETE CASCADE,
    position integer,
    start integer NOT NULL,
    sequence text COLLATE "C" NOT NULL,
    packed bytea NOT NULL,
    PRIMARY KEY (entry_id, position)
);
CREATE INDEX traces_by_sequence ON traces (sequence);
COMMENT ON TABLE traces IS 'The CA atoms of each chain. start is its first residue''s position.';

CREATE TABLE sequences (
    id text COLLATE "C" PRIMARY KEY,
    protein text COLLATE "C" NOT NULL,
    letters text NOT NULL,
    seeds integer[] NOT NULL,
    starts integer[] NOT NULL,
    offsets integer[] NOT NULL
);
CREATE INDEX sequences_by_protein ON sequences (protein);
CREATE INDEX sequences_representing ON sequences USING gin (seeds)
    WITH (fastupdate = off) WHERE id = protein;
CREATE INDEX sequences_represented ON sequences USING gin (seeds)
    WITH (fastupdate = off) WHERE id <> protein;
COMMENT ON TABLE sequences IS
    'Each distinct sequence of the current entries, with its alignment to its protein.';

CREATE TABLE comparisons (
    entry_id integer,
    position integer,
    digest bigint,
    dissent integer[] NOT NULL,
    PRIMARY KEY (entry_id, position)
);
COMMENT ON TABLE comparisons IS
    'What each chain was last compared with, and the protein''s positions at which it differed.';

CREATE TABLE changed_sequences (sequence text COLLATE "C" NOT NULL);
COMMENT ON TABLE changed_sequences IS 'Those of the entries that came, went or changed lately.';

CREATE TABLE stale_proteins (protein text COLLATE "C" PRIMARY KEY);
COMMENT ON TABLE stale_proteins IS 'Those whose chains may have to be compared again.';

ALTER TABLE entry_findings ADD shift smallint, ADD evidence text, ADD own_severity text;
"""


def upgrade() -> None:
    op.execute(TABLES)
