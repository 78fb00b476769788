CREATE OR REPLACE VIEW packed_entry_metrics AS
SELECT e.*,
       CASE WHEN obsolete THEN 'obsolete' WHEN pdb_id IS NULL THEN 'local' ELSE 'pdb' END
           COLLATE "C" AS scope,
       s.scored AS distinct_scored, s.over_8 AS distinct_over_8, s.over_9 AS distinct_over_9,
       s.over_10 AS distinct_over_10,
       s.scored_by_type, s.anomalies_by_type, s.anomalies_by_feature,
       (SELECT scored FROM hbos_summaries WHERE entry_id = e.entry_id AND first_chain)
           AS first_scored,
       (SELECT over_10 FROM hbos_summaries WHERE entry_id = e.entry_id AND first_chain)
           AS first_over_10,
       compared, both_flag, hbos_only, wwpdb_only, neither, distinct_compared, distinct_both_flag,
       distinct_hbos_only, distinct_wwpdb_only, distinct_neither
FROM entry_versions AS e
LEFT JOIN hbos_summaries AS s ON s.entry_id = e.entry_id AND s.distinct_chains AND s.scored > 0
LEFT JOIN packed_agreement_counts AS w ON w.entry_id = e.entry_id AND compared > 0
WHERE is_current;

COMMENT ON VIEW packed_entry_metrics IS
    'Internal: each current entry, with HBOS counts by choice of chains, and its agreement with wwPDB.';
CALL comment_shared_columns('packed_entry_metrics');
