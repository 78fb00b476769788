-- valdb/archive/views.py fills in the placeholder.
CREATE OR REPLACE VIEW findings AS
SELECT e.name AS entry, f.kind, finding_severity(f.severity, f.density_support, f.shift) AS severity,
       f.chain, f.first_number AS first, f.last_number AS last,
       coalesce(f.last - f.first + 1, CASE WHEN f.chain IS NOT NULL THEN 1 END) AS residues,
       f.message, f.first AS position, f.size, f.priority,
       f.shift, f.evidence, f.first_insertion, f.last_insertion, f.residue,
       f.partner_chain, f.partner_number, f.partner_insertion, f.check_name, f.altloc,
       coalesce(f.related_kinds, ARRAY[]::text[]) AS related_kinds,
       f.density_support, f.suggestion, f.suggested_chi
FROM entries AS e
-- Lateral, so that a condition on the entry or a join to it still reads only that entry's rows.
CROSS JOIN LATERAL (
    SELECT *, {finding_priority} AS priority FROM entry_findings
    WHERE entry_id = e.id AND NOT is_explained
) AS f
WHERE e.is_current;

COMMENT ON VIEW findings IS 'The findings of each current entry, with a row for each chain.';
CALL comment_shared_columns('findings');
COMMENT ON COLUMN findings.kind IS 'A kind of outlier, or hbos, chain break, weak stretch, low confidence, register, missing atoms, scale, density fit or difference peak.';
COMMENT ON COLUMN findings.severity IS 'error (almost surely wrong), warning or note.';
COMMENT ON COLUMN findings.first IS 'The author''s number of its first residue; NULL for the whole model.';
COMMENT ON COLUMN findings.last IS 'The author''s number of its last residue.';
COMMENT ON COLUMN findings.residues IS 'The number of residues in the finding.';
COMMENT ON COLUMN findings.message IS 'The description of the finding.';
COMMENT ON COLUMN findings.size IS 'The magnitude; within one kind, larger is worse.';
COMMENT ON COLUMN findings.priority IS
    'The lowest is the worst in its entry: by severity, then those that the density does not support, then the worst of each kind, the second worst of each, and so on. Reports order by priority, residues DESC, kind, position.';
COMMENT ON COLUMN findings.shift IS
    'For register: the backbone modelled as residue n belongs to residue n + shift.';
COMMENT ON COLUMN findings.evidence IS
    'What other PDB entries of the protein show; the message ends with it.';
COMMENT ON COLUMN findings.residue IS 'The name of its first residue, such as PHE or MSE.';
COMMENT ON COLUMN findings.partner_chain IS 'The chain of the other residue in a clash; else NULL.';
COMMENT ON COLUMN findings.partner_number IS 'The author''s number of that residue.';
COMMENT ON COLUMN findings.partner_insertion IS 'Its insertion code; empty text if it has none.';
COMMENT ON COLUMN findings.position IS
    'The position of its first residue in residue_scores; NULL if that is not an amino acid.';
COMMENT ON COLUMN findings.check_name IS 'The check that reported it, as --scores names it.';
COMMENT ON COLUMN findings.altloc IS 'The alternate conformer; NULL if it is not specific to one.';
COMMENT ON COLUMN findings.related_kinds IS 'The other kinds of outlier that it accounts for.';
COMMENT ON COLUMN findings.density_support IS
    'supported (clear density shows the model here, and severity is one level lower, or note for a register shift), unsupported (poor density) or NULL.';
COMMENT ON COLUMN findings.suggestion IS 'A fix that fits the density better, in words.';
COMMENT ON COLUMN findings.suggested_chi IS 'The χ angles of the suggested rotamer in degrees, χ1 first.';
