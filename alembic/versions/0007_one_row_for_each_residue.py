"""One row for each residue in place of four, a record of the checks that were run, and findings.

Readers are locked out from the swap until the upgrade ends. So the slow work of all of release
0.3.0's migrations is done here, before it, and the later ones find their tables locked.
"""

import math
import time

from alembic import op
from sqlalchemy import text

from valdb.archive.migrating import block_everyone, block_writers, tell
from valdb.errors import ValdbError

revision = "0007"
down_revision = "0006"

BYTES_PER_RESIDUE = 140  # a new row with its index, and some to spare
RESIDUES_AT_A_TIME = 500_000
SECONDS_BETWEEN_REPORTS = 5

READ = (
    *("entries", "chains", "hbos_summaries", "membrane_summaries"),
    *("residues", "features", "hbos_scores", "qmeanbrane_scores"),
    *("wwpdb_reports", "wwpdb_outliers"),
)

# No findings were stored before, so each check gets the version 0, and is stale.
NEW_TABLES = """
CREATE TABLE check_runs (
    entry_id integer REFERENCES entries ON DELETE CASCADE,
    version smallint NOT NULL,
    name text COLLATE "C",
    parameters text,
    labels text[] NOT NULL,
    PRIMARY KEY (entry_id, name)
);
COMMENT ON TABLE check_runs IS
    'The checks that have been run on each entry, with the reference or model of each.';

INSERT INTO check_runs
SELECT id, 0, 'reading', NULL, '{modified residue, unknown residue, "no chi1 (GLY, ALA)",
                                 missing atoms, chain end or break}'::text[]
FROM entries
UNION ALL
SELECT entry_id, 0, 'hbos', name, '{}'
FROM hbos_summaries JOIN hbos_references ON id = reference_id WHERE all_chains
UNION ALL
SELECT entry_id, 0, 'qmeanbrane', model,
       ARRAY['core', 'interface', 'soluble', coalesce(reason, 'not a membrane protein')] || reasons
FROM membrane_summaries LEFT JOIN (
    SELECT entry_id, array_agg(DISTINCT qmeanbrane_reason) AS reasons
    FROM qmeanbrane_scores WHERE qmeanbrane_reason IS NOT NULL GROUP BY entry_id
) AS given USING (entry_id)
ORDER BY 1;
ANALYZE check_runs;

CREATE TABLE entry_findings (
    entry_id integer NOT NULL,
    first integer,
    last integer,
    first_number integer,
    last_number integer,
    size real NOT NULL,
    partner integer,
    kind text NOT NULL,
    severity text NOT NULL,
    message text NOT NULL,
    chain text,
    atoms text
);
CREATE INDEX entry_findings_by_entry ON entry_findings (entry_id);
COMMENT ON TABLE entry_findings IS
    'What the checks found. first, last and partner are positions of residues.';

CREATE TABLE whole_residues (
    entry_id integer NOT NULL,
    position integer NOT NULL,
    number integer NOT NULL,
    chain text NOT NULL,
    insertion text NOT NULL,
    residue text NOT NULL,
    d_block real,
    d_sc real,
    phi real,
    psi real,
    chi1 real,
    hbos_block real,
    hbos_sc real,
    hbos_phi real,
    hbos_psi real,
    hbos_chi1 real,
    hbos real,
    depth real,
    qmeanbrane real,
    qmeanbrane_all_atom real,
    qmeanbrane_cbeta real,
    qmeanbrane_solvation real,
    qmeanbrane_torsion real,
    qmeanbrane_exposure real,
    unscored_reason smallint,
    region smallint,
    qmeanbrane_reason smallint
);
COMMENT ON TABLE whole_residues IS
    'Each residue, with every check''s columns. Labels are indices into check_runs.labels.';
"""

BATCHES = """
SELECT min(id), max(id), sum(residues)
FROM (SELECT id, residues, sum(residues) OVER (ORDER BY id) AS so_far FROM entries) AS counted
GROUP BY so_far / :size ORDER BY 1
"""

COPY_BATCH = """
INSERT INTO whole_residues
SELECT entry_id, position, r.number, r.chain, r.insertion, r.name, d_block, d_sc, phi, psi, chi1,
       hbos_block, hbos_sc, hbos_phi, hbos_psi, hbos_chi1, hbos, depth, q.qmeanbrane,
       qmeanbrane_all_atom, qmeanbrane_cbeta, qmeanbrane_solvation, qmeanbrane_torsion,
       qmeanbrane_exposure,
       array_position(reasons, unscored_reason),
       array_position(labels, CASE WHEN membrane_class = 'none' THEN 'soluble' ELSE region END),
       array_position(labels, CASE WHEN membrane_class = 'none' THEN 'not a membrane protein'
                                   ELSE coalesce(reason, qmeanbrane_reason) END)
FROM (SELECT * FROM residues WHERE entry_id BETWEEN :low AND :high) AS r
LEFT JOIN (SELECT * FROM features WHERE entry_id BETWEEN :low AND :high) AS f
    USING (entry_id, position)
LEFT JOIN (SELECT * FROM hbos_scores WHERE entry_id BETWEEN :low AND :high) AS h
    USING (entry_id, position)
LEFT JOIN (SELECT * FROM qmeanbrane_scores WHERE entry_id BETWEEN :low AND :high) AS q
    USING (entry_id, position)
LEFT JOIN (
    SELECT entry_id, membrane_class, reason, labels
    FROM membrane_summaries JOIN check_runs USING (entry_id)
    WHERE name = 'qmeanbrane' AND entry_id BETWEEN :low AND :high
) AS m USING (entry_id)
CROSS JOIN (VALUES ((SELECT labels FROM check_runs WHERE name = 'reading' LIMIT 1))) AS l (reasons)
ORDER BY entry_id, position
"""

INDEXES = """
CREATE INDEX residues_by_entry ON whole_residues (entry_id);
CREATE INDEX residues_anomalies ON whole_residues (entry_id) WHERE hbos > 10;
ANALYZE whole_residues;
"""

# Agreement with wwPDB is now also given without the copies of a chain.
COUNT_IN_COPIES = """
CREATE TEMPORARY TABLE in_copies ON COMMIT DROP AS
SELECT w.entry_id, counted.*
FROM wwpdb_reports AS w, LATERAL (
    SELECT count(*) AS compared, count(kinds) AS flagged,
           count(*) FILTER (WHERE hbos > 10) AS anomalies,
           count(kinds) FILTER (WHERE hbos > 10) AS flagged_anomalies
    FROM chains AS c
    JOIN whole_residues AS r ON r.entry_id = w.entry_id AND r.chain = c.name
    LEFT JOIN wwpdb_outliers AS o ON o.entry_id = w.entry_id AND o.position = r.position
    WHERE c.entry_id = w.entry_id AND NOT is_distinct AND unscored_reason IS NULL
      AND (o.entry_id IS NULL OR kinds IS NOT NULL)
) AS counted;
"""

ADD_AGREEMENT = """
ALTER TABLE wwpdb_reports ADD distinct_compared integer, ADD distinct_flagged integer,
    ADD distinct_anomalies integer, ADD distinct_flagged_anomalies integer;
UPDATE wwpdb_reports AS w
SET distinct_compared = w.compared - c.compared, distinct_flagged = w.flagged - c.flagged,
    distinct_anomalies = w.anomalies - c.anomalies,
    distinct_flagged_anomalies = w.flagged_anomalies - c.flagged_anomalies
FROM in_copies AS c WHERE c.entry_id = w.entry_id AND w.anomalies IS NOT NULL;
"""

IN_THE_WAY = """
SELECT string_agg(DISTINCT 'the view ' || ev_class::regclass, ', ')
FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid AND classid = 'pg_rewrite'::regclass
WHERE refobjid = ANY ('{residues,features,hbos_scores,qmeanbrane_scores}'::regclass[])
  AND ev_class IS DISTINCT FROM to_regclass('residue_versions')
"""

# The view that read the old tables is emptied, not dropped, so that the views on it survive. The
# three that held packed counts keep them under new names, and so users' views on those do too.
SWAP = """
DO $$ BEGIN
    IF to_regclass('residue_versions') IS NOT NULL THEN
        EXECUTE (
            SELECT 'CREATE OR REPLACE VIEW residue_versions AS SELECT ' || string_agg(
                concat('NULL::', atttypid::regtype,
                       ' COLLATE ' || nullif(attcollation, 0)::regcollation,
                       ' AS ', quote_ident(attname)),
                ', ' ORDER BY attnum
            )
            FROM pg_attribute WHERE attrelid = to_regclass('residue_versions')
        );
    END IF;
END $$;
ALTER VIEW IF EXISTS pdb_counts RENAME TO packed_pdb_counts;
ALTER VIEW IF EXISTS dataset_counts RENAME TO packed_dataset_counts;
ALTER VIEW IF EXISTS dataset_totals RENAME TO packed_dataset_totals;

DROP TABLE residues, features, hbos_scores, qmeanbrane_scores;
ALTER TABLE whole_residues RENAME TO residues;

ALTER TABLE entries ADD forced_class text, ADD notes text[];
COMMENT ON COLUMN entries.forced_class IS 'From --membrane; rescoring keeps it.';
COMMENT ON COLUMN entries.notes IS 'What was mended or left out as the file was read.';
UPDATE entries SET forced_class = m.forced_class
FROM membrane_summaries AS m WHERE m.entry_id = id AND m.forced_class IS NOT NULL;
ALTER TABLE membrane_summaries DROP forced_class, DROP membrane_version;
"""


def upgrade() -> None:
    connection = op.get_bind()
    refuse_views_on_old_tables()
    block_writers(*READ)
    batches = connection.execute(text(BATCHES), {"size": RESIDUES_AT_A_TIME}).all()
    total = sum(count for *_, count in batches)
    log = connection.scalar(text("SELECT current_setting('max_wal_size')"))
    megabytes = math.ceil(total * BYTES_PER_RESIDUE / 1e6)
    tell(
        f"Rewriting {total:,} residues needs {megabytes:,} MB of free "
        f"disk, and as much again, up to about {log}, for PostgreSQL's log."
    )
    op.execute(NEW_TABLES)
    done, due = 0, 0.0
    for low, high, count in batches:
        connection.execute(text(COPY_BATCH), {"low": low, "high": high})
        done += count
        if time.monotonic() > due or done == total:
            tell(f"{done:,} of {total:,} residues")
            due = time.monotonic() + SECONDS_BETWEEN_REPORTS
    tell("Indexing them.")
    op.execute(INDEXES)
    op.execute(COUNT_IN_COPIES)
    block_everyone("features", "hbos_scores", "qmeanbrane_scores", "job_troubles")
    refuse_views_on_old_tables()  # one may have been made meanwhile
    op.execute(SWAP)
    op.execute(ADD_AGREEMENT)


def refuse_views_on_old_tables() -> None:
    if names := op.get_bind().scalar(text(IN_THE_WAY)):
        raise ValdbError(
            f"not upgraded: {names} must be dropped first, or made to read residue_versions: "
            "the tables residues, features, hbos_scores and qmeanbrane_scores are replaced."
        )
