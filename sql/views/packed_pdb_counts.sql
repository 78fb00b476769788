CREATE OR REPLACE VIEW packed_pdb_counts AS
SELECT e.name AS entry, e.method, e.resolution, e.band, e.deposited,
       s.scored, s.over_8, s.over_9, s.over_10, s.above,
       s.histogram, s.scored_by_type, s.anomalies_by_type, s.anomalies_by_feature,
       s.entry_id, s.reference_id, s.method_version AS hbos_version
FROM entries AS e
JOIN hbos_summaries AS s ON s.entry_id = e.id
WHERE e.is_current AND e.pdb_id IS NOT NULL AND NOT e.obsolete
  AND s.distinct_chains AND s.scored > 0;

COMMENT ON VIEW packed_pdb_counts IS 'Internal: pdb_counts, packed for sum().';
CALL comment_shared_columns('packed_pdb_counts');
