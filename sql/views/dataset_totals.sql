CREATE OR REPLACE VIEW dataset_totals AS
SELECT dataset, entries, residues, over_8, pct_over_8, over_9, pct_over_9, over_10, pct_over_10,
       reference, hbos_version, unpacked(histogram) AS histogram, dataset_id
FROM packed_dataset_totals;

COMMENT ON VIEW dataset_totals IS
    'The sums of dataset_anomalies and hbos_histogram, computed in one scan.';
CALL comment_shared_columns('dataset_totals');
