-- valdb/archive/views.py fills in the placeholders.
CREATE OR REPLACE VIEW anomalies AS
SELECT {leading_residue_columns},
       e.method, e.resolution, e.band, e.deposited, e.released, e.title, e.pdb_id, e.obsolete,
       {trailing_residue_columns}
FROM residue_versions AS r
JOIN entries AS e ON e.id = r.entry_id
WHERE e.is_current AND r.hbos > 10;

COMMENT ON VIEW anomalies IS
    'Each residue with HBOS over 10, with its entry''s metadata. Unusual, not necessarily wrong.';
CALL comment_shared_columns('anomalies');
