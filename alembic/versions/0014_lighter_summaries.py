"""Queries on entries skip HBOS's summaries if they do not need them.

The view `protein_residues` gains scores.
"""

from alembic import op

from valdb.archive.migrating import block_writers

revision = "0014"
down_revision = "0013"

INDEX = """
CREATE UNIQUE INDEX hbos_summaries_whole
    ON hbos_summaries (entry_id, nullif(all_chains::integer, 0));
ANALYZE hbos_summaries;
"""


def upgrade() -> None:
    block_writers("hbos_summaries")
    op.execute(INDEX)
