-- The HBOS totals of :dataset, over the entries that were scored with :reference.
SELECT entries, residues, over_8, over_9, over_10
FROM packed_dataset_totals
WHERE dataset = :dataset AND reference = :reference AND hbos_version = :hbos_version
