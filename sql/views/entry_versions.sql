CREATE OR REPLACE VIEW entry_versions AS
SELECT e.name AS entry, e.version, e.is_current, e.pdb_id, e.title, e.method, e.resolution, e.band,
       e.deposited, e.released, e.revised, e.obsolete, e.superseded_by,
       e.residues, s.scored,
       CASE WHEN s.scored > 0 THEN s.over_8 END AS over_8,
       CASE WHEN s.scored > 0 THEN s.over_9 END AS over_9,
       CASE WHEN s.scored > 0 THEN s.over_10 END AS over_10,
       percent(s.over_10, s.scored) AS pct_over_10,
       r.name AS reference, s.method_version AS hbos_version,
       m.membrane_class,
       coalesce(m.reason, not_scored_yet(m.entry_id)) AS membrane_reason,
       m.qmeanbrane, m.model AS qmeanbrane_model, m.qmeanbrane_version,
       e.file_name, encode(e.sha256, 'hex') AS sha256, e.ingested_at, e.id AS entry_id,
       e.notes, f.errors, f.warnings,
       g.clashscore, g.pct_ramachandran, g.pct_favoured, g.pct_rotamer, g.pct_bond_length,
       g.pct_bond_angle, g.geometry_score, g.scale, g.contours, g.stereochemistry_version,
       e.software, e.r_free, e.emdb_id, m.quality,
       CASE WHEN i.reason IS NULL THEN 'checked' ELSE 'incomplete' END AS status,
       i.reason AS status_reason, g.protein_clashscore, g.checked_residues,
       g.rama_z, g.pct_cablam, g.bond_rmsd, g.angle_rmsd, g.backbone_reason,
       d.q_score, d.expected_q_score, d.rscc, d.calculated_r_work, d.calculated_r_free,
       d.atom_inclusion, d.pixel_size, d.best_pixel_size, d.data_resolution, d.density_data,
       d.density_version
FROM entries AS e
-- `all_chains`, written as in the unique index, so that PostgreSQL removes the join if it is unused.
LEFT JOIN hbos_summaries AS s ON s.entry_id = e.id AND nullif(s.all_chains::integer, 0) = 1
LEFT JOIN hbos_references AS r ON r.id = s.reference_id
LEFT JOIN membrane_summaries AS m ON m.entry_id = e.id
LEFT JOIN stereochemistry_summaries AS g ON g.entry_id = e.id
LEFT JOIN density_summaries AS d ON d.entry_id = e.id
LEFT JOIN finding_counts AS f ON f.entry_id = e.id
LEFT JOIN incomplete_entries AS i ON i.entry_id = e.id;

COMMENT ON VIEW entry_versions IS 'entry_summary for every version, with the file that it came from.';
CALL comment_shared_columns('entry_versions');
COMMENT ON COLUMN entry_versions.residues IS 'Amino-acid residues in every chain, scored or not.';
COMMENT ON COLUMN entry_versions.file_name IS 'The name of the source file.';
COMMENT ON COLUMN entry_versions.sha256 IS 'The digest of the source file''s bytes.';
COMMENT ON COLUMN entry_versions.ingested_at IS 'When this version was stored.';
COMMENT ON COLUMN entry_versions.notes IS 'The repairs and omissions made while parsing the file.';
