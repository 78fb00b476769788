"""The chain whose protein an entry counts for, in a table and an index that are quick to scan."""

from alembic import op

from valdb.archive.migrating import block_writers

revision = "0012"
down_revision = "0011"

TABLES = """
CREATE TABLE longest_chains (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    sequence text COLLATE "C" NOT NULL
);
COMMENT ON TABLE longest_chains IS 'The sequence of each entry''s longest chain in traces.';

INSERT INTO longest_chains
SELECT DISTINCT ON (entry_id) entry_id, t.sequence
FROM traces AS t JOIN chains AS c USING (entry_id, position)
ORDER BY entry_id, length(c.sequence) DESC, t.sequence;

CREATE INDEX sequences_with_protein ON sequences (id) INCLUDE (protein);
"""


def upgrade() -> None:
    block_writers("entries", "sequences")
    op.execute(TABLES)
