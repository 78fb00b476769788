"""Local models and copies of a model's coordinates are no longer references.

A stored finding does not record which entries lowered its severity, and a local model that did may
have been removed since. So every lowered severity is restored, in all versions, and all current
entries are marked for comparison, which `schema.upgrade` runs after the migration.
"""

from alembic import op

from valdb.archive.migrating import block_everyone, block_writers

revision = "0016"
down_revision = "0015"

PDB_REFERENCE = r"([1-9][a-z0-9]{3}|pdb_[a-z0-9]{8}) \([0-9.]+ Å\)"
REFERENCE_COUNT = " and [0-9]+ more"  # It may include local models.
PDB_EVIDENCE = f"^{PDB_REFERENCE}({REFERENCE_COUNT})?(, but {PDB_REFERENCE} sides with the model)?$"

RESET_FINDINGS = f"""
UPDATE entry_findings
SET severity = own_severity, message = left(message, -length('; ' || evidence)),
    evidence = NULL, own_severity = NULL
WHERE own_severity IS NOT NULL;

DELETE FROM entry_findings WHERE kind = 'register' AND evidence !~ '{PDB_EVIDENCE}';

UPDATE entry_findings
SET message = regexp_replace(message, '{REFERENCE_COUNT}', ''),
    evidence = regexp_replace(evidence, '{REFERENCE_COUNT}', '')
WHERE kind = 'register';

UPDATE finding_counts AS stored SET errors = counted.errors, warnings = counted.warnings
FROM (
    SELECT entry_id, count(*) FILTER (WHERE severity = 'error') AS errors,
           count(*) FILTER (WHERE severity = 'warning') AS warnings
    FROM finding_counts LEFT JOIN entry_findings USING (entry_id)
    GROUP BY entry_id
) AS counted
WHERE counted.entry_id = stored.entry_id AND stored.errors IS NOT NULL
  AND (stored.errors, stored.warnings) <> (counted.errors, counted.warnings);
"""

# Regrouping sets sequences.is_local for each row of changed_sequences.
INVALIDATE_COMPARISONS = """
UPDATE comparisons SET digest = 0;
INSERT INTO stale_proteins SELECT DISTINCT protein FROM sequences ON CONFLICT DO NOTHING;
INSERT INTO changed_sequences
SELECT DISTINCT sequence FROM traces JOIN entries ON id = entry_id
WHERE is_current AND pdb_id IS NULL;
"""

CREATE_INDEX = "CREATE INDEX entry_findings_by_chain ON entry_findings (entry_id, chain)"

ALTER_SCHEMA = """
DROP INDEX entry_findings_by_entry;
ALTER INDEX entry_findings_by_chain RENAME TO entry_findings_by_entry;
ALTER TABLE sequences ADD is_local boolean NOT NULL DEFAULT false;
COMMENT ON COLUMN sequences.is_local IS 'No current PDB entry has this sequence.';
"""


def upgrade() -> None:
    block_writers(
        *("entries", "entry_findings", "finding_counts", "traces", "sequences", "comparisons"),
        *("changed_sequences", "stale_proteins"),
    )
    op.execute(RESET_FINDINGS)
    op.execute(INVALIDATE_COMPARISONS)
    op.execute(CREATE_INDEX)
    block_everyone()
    op.execute(ALTER_SCHEMA)
