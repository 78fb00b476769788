-- valdb/archive/views.py fills in the placeholders.
CREATE OR REPLACE VIEW residue_scores AS
SELECT {leading_residue_columns}, {trailing_residue_columns}
FROM residue_versions
WHERE is_current;

COMMENT ON VIEW residue_scores IS 'Each amino-acid residue of each current entry.';
CALL comment_shared_columns('residue_scores');
