CREATE OR REPLACE VIEW dataset_anomalies AS
SELECT dataset, entries, residues, over_8, pct_over_8, over_9, pct_over_9, over_10, pct_over_10,
       reference, hbos_version
FROM dataset_totals
ORDER BY dataset_id, reference;

COMMENT ON VIEW dataset_anomalies IS
    'Table 1 of Chen & He (2018): a row for each dataset, and for each reference that scored it.';
CALL comment_shared_columns('dataset_anomalies');
