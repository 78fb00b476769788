"""Each entry's numbers of errors and warnings, and only the cause of a job's failure."""

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
CREATE TABLE finding_counts (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    errors integer NOT NULL,
    warnings integer NOT NULL
);
COMMENT ON TABLE finding_counts IS 'No row for an entry whose findings are not stored yet.';

CREATE INDEX finding_counts_worst ON finding_counts (errors, warnings);

ALTER TABLE job_troubles RENAME TO job_failures;
ALTER TABLE job_failures RENAME noted_at TO failed_at;
ALTER TABLE job_failures DROP tries;
COMMENT ON TABLE job_failures IS 'The cause of each job''s latest failure.';
"""


def upgrade() -> None:
    op.execute(SCHEMA)
