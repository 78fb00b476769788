"""The predicted lDDT of every protein residue, and a prediction's own pLDDT."""

from alembic import op

from valdb.archive.migrating import block_everyone

revision = "0013"
down_revision = "0012"

SCHEMA = """
ALTER TABLE residues ADD quality real, ADD plddt real, ADD quality_reason smallint;
ALTER TABLE membrane_summaries ADD quality real;
"""


def upgrade() -> None:
    block_everyone("residues", "membrane_summaries")
    op.execute(SCHEMA)
