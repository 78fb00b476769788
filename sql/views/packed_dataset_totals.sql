CREATE OR REPLACE VIEW packed_dataset_totals AS
SELECT d.name AS dataset, coalesce(entries, 0) AS entries, coalesce(residues, 0) AS residues,
       over_8, percent(over_8, residues) AS pct_over_8,
       over_9, percent(over_9, residues) AS pct_over_9,
       over_10, percent(over_10, residues) AS pct_over_10,
       r.name AS reference, hbos_version, histogram, d.id AS dataset_id
FROM datasets AS d
LEFT JOIN (
    SELECT dataset_id, reference_id, hbos_version, sum(entries) AS entries,
           sum(residues)::bigint AS residues, sum(over_8)::bigint AS over_8,
           sum(over_9)::bigint AS over_9, sum(over_10)::bigint AS over_10,
           sum(histogram) AS histogram
    FROM block_datasets
    GROUP BY dataset_id, reference_id, hbos_version
) AS totals ON dataset_id = d.id
LEFT JOIN hbos_references AS r ON r.id = reference_id;

COMMENT ON VIEW packed_dataset_totals IS 'Internal: dataset_totals, packed for sum().';
CALL comment_shared_columns('packed_dataset_totals');
