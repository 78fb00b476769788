"""Each entry's QMEANBrane model and status, and the check and residue IDs of each finding."""

from alembic import op

from valdb.archive.migrating import block_everyone, block_writers

revision = "0015"
down_revision = "0014"

# The scans of `residues` come first, while readers are not yet locked out.
SCAN_RESIDUES = """
CREATE TEMPORARY TABLE completeness ON COMMIT DROP AS
SELECT id AS entry_id, residues, unjudged_count, 2 * unjudged_count > residues AS is_unjudged,
       (
           SELECT string_agg(check_name, ', ' ORDER BY check_index)
           FROM unnest('{hbos,stereochemistry,qmeanbrane,register}'::text[])
               WITH ORDINALITY AS checks (check_name, check_index)
           WHERE NOT EXISTS (SELECT FROM check_runs WHERE entry_id = id AND name = check_name)
       ) AS missing_checks
FROM entries
LEFT JOIN (
    SELECT entry_id, count(*) AS unjudged_count
    FROM residues JOIN stereochemistry_summaries USING (entry_id)
    WHERE outlier_rank IS NULL
    GROUP BY entry_id
) AS unjudged ON entry_id = id;

CREATE TEMPORARY TABLE finding_residues ON COMMIT DROP AS
SELECT entry_id, position, chain, number, insertion, residue
FROM residues
WHERE (entry_id, position) IN (
    SELECT entry_id, unnest(ARRAY[first, last, partner]) FROM entry_findings
);
ANALYZE completeness, finding_residues;

-- Writers are blocked, so each ctid stays valid until the UPDATE.
CREATE TEMPORARY TABLE finding_identifiers ON COMMIT DROP AS
SELECT f.ctid AS row_id, first_row.insertion AS first_insertion, first_row.residue,
       last_row.insertion AS last_insertion, partner_row.chain AS partner_chain,
       partner_row.number AS partner_number, partner_row.insertion AS partner_insertion,
       partner_row.residue AS partner_residue
FROM entry_findings AS f
LEFT JOIN finding_residues AS first_row
    ON (first_row.entry_id, first_row.position) = (f.entry_id, f.first)
LEFT JOIN finding_residues AS last_row
    ON (last_row.entry_id, last_row.position) = (f.entry_id, f.last)
LEFT JOIN finding_residues AS partner_row
    ON (partner_row.entry_id, partner_row.position) = (f.entry_id, f.partner)
ORDER BY f.ctid;
ANALYZE finding_identifiers;
"""

ADD_MODELS = """
CREATE TABLE qmeanbrane_models (
    name text COLLATE "C" PRIMARY KEY,
    content bytea NOT NULL
);
COMMENT ON TABLE qmeanbrane_models IS 'The parameter file of each custom model given as --model.';

ALTER TABLE entries ADD forced_model text;
COMMENT ON COLUMN entries.forced_model IS 'From --model; rescoring keeps it. NULL for the default.';
UPDATE entries
SET forced_model =
    CASE WHEN starts_with(model, 'custom-') THEN model ELSE split_part(model, '-', 1) END
FROM membrane_summaries
WHERE entry_id = id AND NOT starts_with(model, 'default-');
"""

ADD_STATUS = """
CREATE TABLE incomplete_entries (
    entry_id integer PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    reason text NOT NULL
);
COMMENT ON TABLE incomplete_entries IS 'The entries whose status is incomplete.';
INSERT INTO incomplete_entries
SELECT entry_id, CASE
    WHEN residues = 0 THEN 'it has no amino-acid residues'
    WHEN is_unjudged THEN format(
        '%s of %s residues could not be judged',
        to_char(unjudged_count, 'FM9,999,999,999'), to_char(residues, 'FM9,999,999,999')
    )
    ELSE 'without ' || missing_checks
END
FROM completeness
WHERE residues = 0 OR is_unjudged OR missing_checks IS NOT NULL;

DELETE FROM finding_counts
WHERE entry_id IN (SELECT entry_id FROM completeness WHERE residues = 0 OR is_unjudged);
COMMENT ON TABLE finding_counts IS 'No row for an entry whose stereochemistry was not judged.';
"""

ADD_FINDING_RESIDUES = """
ALTER TABLE entry_findings
    ADD partner_number integer, ADD first_insertion text, ADD last_insertion text, ADD residue text,
    ADD partner_chain text, ADD partner_insertion text, ADD partner_residue text,
    ADD altloc text, ADD partner_altloc text, ADD check_name text NOT NULL DEFAULT '';
ALTER TABLE entry_findings ALTER check_name DROP DEFAULT;
UPDATE entry_findings AS f
SET first_insertion = i.first_insertion, last_insertion = i.last_insertion, residue = i.residue,
    partner_chain = i.partner_chain, partner_number = i.partner_number,
    partner_insertion = i.partner_insertion, partner_residue = i.partner_residue,
    check_name = CASE
        WHEN kind IN ('hbos', 'register') THEN kind
        WHEN kind = 'weak stretch' THEN 'qmeanbrane'
        ELSE 'stereochemistry'
    END
FROM finding_identifiers AS i
WHERE f.ctid = i.row_id;
COMMENT ON TABLE entry_findings IS
    'All checks'' findings. first, last and partner are positions of amino acids.';
"""

SCHEMA_CHANGES = (ADD_MODELS, ADD_STATUS, ADD_FINDING_RESIDUES)


def upgrade() -> None:
    block_writers("entries", "residues", "check_runs", "entry_findings")
    op.execute(SCAN_RESIDUES)
    block_everyone()
    for statement in SCHEMA_CHANGES:
        op.execute(statement)
