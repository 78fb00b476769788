-- The file's location is left out, because it is a path on the operator's machine.
CREATE OR REPLACE VIEW entry_density AS
SELECT e.name AS entry, x.kind AS density_data, x.file_name, encode(x.sha256, 'hex') AS sha256,
       x.mirror IS NOT NULL AS is_deposited, d.data_resolution, x.contour_level, x.labels, x.reason,
       d.anomalies, d.supported_anomalies, d.unsupported_anomalies, d.density_version
FROM entries AS e
JOIN experimental_data AS x ON x.entry_id = e.id
LEFT JOIN density_summaries AS d USING (entry_id)
WHERE e.is_current;

COMMENT ON VIEW entry_density IS
    'Each current entry that was given data, or for which --density looked: the file, or why there is no fit.';
CALL comment_shared_columns('entry_density');
COMMENT ON COLUMN entry_density.file_name IS 'The name of the map or reflection file.';
COMMENT ON COLUMN entry_density.sha256 IS 'The digest of that file''s bytes.';
COMMENT ON COLUMN entry_density.is_deposited IS 'True for --density; false for a user''s file.';
COMMENT ON COLUMN entry_density.contour_level IS 'From --contour-level, or from EMDB''s header.';
COMMENT ON COLUMN entry_density.labels IS 'The columns that --labels named.';
COMMENT ON COLUMN entry_density.reason IS 'Why the entry has no fit.';
COMMENT ON COLUMN entry_density.anomalies IS 'Residues with HBOS over 10 and a fit, in all chains.';
COMMENT ON COLUMN entry_density.supported_anomalies IS 'Those in clear density: probably real.';
COMMENT ON COLUMN entry_density.unsupported_anomalies IS 'Those in poor density.';
