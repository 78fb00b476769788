"""Leave the counting of tries to Procrastinate, and turn its triggers back on."""

from alembic import op

from valdb.archive.migrating import block_writers

revision = "0006"
down_revision = "0005"

SCHEMA = """
-- Until now `attempts` also counted each try during an outage.
UPDATE procrastinate_jobs
SET attempts = coalesce((SELECT tries FROM job_troubles WHERE job_id = id), 0)
WHERE attempts > 0;

ALTER TABLE procrastinate_jobs ENABLE TRIGGER USER;
ANALYZE procrastinate_jobs;
"""


def upgrade() -> None:
    block_writers("procrastinate_jobs")
    op.execute(SCHEMA)
