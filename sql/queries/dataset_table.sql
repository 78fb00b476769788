-- The rows of Table 1 of the HBOS paper, each with the counts in the bins of its Figure 1.
SELECT dataset, entries, residues, pct_over_8, pct_over_9, pct_over_10, reference, hbos_version,
       coalesce(histogram, '{}') AS bins
FROM dataset_totals
ORDER BY dataset_id, reference
