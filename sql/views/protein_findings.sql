CREATE OR REPLACE VIEW protein_findings AS
SELECT s.protein,
       coalesce(
           first_index + s.offsets[width_bucket(first_index, s.starts)],
           map_finding_end(s.protein, s.starts, s.offsets, first_index, last_index, first_index)
       ) AS protein_first,
       coalesce(
           last_index + s.offsets[width_bucket(last_index, s.starts)],
           map_finding_end(s.protein, s.starts, s.offsets, first_index, last_index, last_index)
       ) AS protein_last,
       e.name AS entry, f.kind, finding_severity(f.severity, f.density_support, f.shift) AS severity,
       f.chain, f.first_number AS first, f.last_number AS last,
       f.message, e.id AS entry_id, f.first_insertion, f.last_insertion,
       coalesce(f.related_kinds, ARRAY[]::text[]) AS related_kinds
FROM entries AS e
JOIN traces AS t ON t.entry_id = e.id
JOIN chains AS c ON (c.entry_id, c.position) = (t.entry_id, t.position)
JOIN sequences AS s ON s.id = t.sequence
JOIN entry_findings AS f ON f.entry_id = e.id AND f.chain = c.name AND NOT f.is_explained
CROSS JOIN LATERAL (VALUES (f.first - t.start, f.last - t.start)) AS span (first_index, last_index)
WHERE e.is_current AND f.first IS NOT NULL AND cardinality(s.starts) > 0
  -- Fusion partners are masked with X, like unknown residues.
  AND (
      strpos(s.letters, 'X') = 0
      OR substr(replace(s.letters, '/', ''), first_index + 1, greatest(f.last - f.first + 1, 0)) ~ '[^X]'
  );

COMMENT ON VIEW protein_findings IS
    'The position of each finding in its protein. One on a fusion partner, unknown residues, a ligand or the whole model has no row.';
CALL comment_shared_columns('protein_findings');
COMMENT ON COLUMN protein_findings.protein_first IS
    'The protein_position of its first residue. An unaligned one counts on from the nearest aligned residues, up to the protein''s ends.';
COMMENT ON COLUMN protein_findings.protein_last IS 'The same for its last residue.';
COMMENT ON COLUMN protein_findings.kind IS 'As in findings.';
COMMENT ON COLUMN protein_findings.related_kinds IS 'As in findings.';
COMMENT ON COLUMN protein_findings.severity IS 'error (almost surely wrong), warning or note.';
COMMENT ON COLUMN protein_findings.first IS 'The author''s number of its first residue.';
COMMENT ON COLUMN protein_findings.last IS 'The author''s number of its last residue.';
COMMENT ON COLUMN protein_findings.message IS 'The description of the finding.';
