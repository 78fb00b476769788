CREATE OR REPLACE VIEW packed_agreement_counts AS
SELECT entry_id, ramachandran_outliers, rotamer_outliers, compared,
       flagged_anomalies AS both_flag,
       anomalies - flagged_anomalies AS hbos_only,
       flagged - flagged_anomalies AS wwpdb_only,
       compared - flagged - anomalies + flagged_anomalies AS neither,
       distinct_compared,
       distinct_flagged_anomalies AS distinct_both_flag,
       distinct_anomalies - distinct_flagged_anomalies AS distinct_hbos_only,
       distinct_flagged - distinct_flagged_anomalies AS distinct_wwpdb_only,
       distinct_compared - distinct_flagged - distinct_anomalies + distinct_flagged_anomalies
           AS distinct_neither
FROM wwpdb_reports;

COMMENT ON VIEW packed_agreement_counts IS
    'Internal: the counts of wwpdb_agreement, for every version.';
CALL comment_shared_columns('packed_agreement_counts');
