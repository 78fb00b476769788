"""Narrow copies of the columns that archive-wide counts read, in the order in which they join."""

from alembic import op

revision = "0005"
down_revision = "0004"

SCHEMA = """
CREATE INDEX entries_counted ON entries (id)
    INCLUDE (name, pdb_id, method, resolution, band, deposited, obsolete) WHERE is_current;

CREATE INDEX hbos_summaries_counts ON hbos_summaries (entry_id)
    INCLUDE (all_chains, distinct_chains, first_chain, reference_id, method_version,
             scored, over_8, over_9, over_10);
"""


def upgrade() -> None:
    op.execute(SCHEMA)
