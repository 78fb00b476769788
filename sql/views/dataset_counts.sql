CREATE OR REPLACE VIEW dataset_counts AS
SELECT dataset, entry, scored, over_8, over_9, over_10, unpacked(histogram) AS histogram,
       dataset_id, entry_id, reference_id, hbos_version, chains
FROM packed_dataset_counts;

COMMENT ON VIEW dataset_counts IS
    'HBOS counts of each entry of a dataset, over the chains that the dataset selects. '
    'The counts are NULL until HBOS has scored it.';
CALL comment_shared_columns('dataset_counts');
