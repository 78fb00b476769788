-- valdb/archive/views.py fills in the placeholders.
CREATE OR REPLACE VIEW residue_versions AS
SELECT {leading_residue_expressions},
       e.version, e.is_current, r.entry_id,
       {trailing_residue_expressions}
FROM entries AS e
{check_run_joins}
LEFT JOIN wwpdb_reports AS w ON w.entry_id = e.id
JOIN residues AS r ON r.entry_id = e.id
LEFT JOIN wwpdb_outliers AS o ON (o.entry_id, o.position) = (r.entry_id, r.position)
LEFT JOIN wwpdb_fits AS f ON (f.entry_id, f.block) = (r.entry_id, r.position / 64);

COMMENT ON VIEW residue_versions IS 'residue_scores for every version of every entry.';
CALL comment_shared_columns('residue_versions');
