CREATE OR REPLACE VIEW block_datasets AS
SELECT * FROM cached_datasets
WHERE block <> ALL (ARRAY(SELECT block FROM stale_blocks WHERE summary = 'datasets'))
UNION ALL
SELECT block, computed.*
FROM unnest(ARRAY(SELECT block FROM stale_blocks WHERE summary = 'datasets')) AS block
CROSS JOIN LATERAL (
    SELECT dataset_id, reference_id, hbos_version, count(*)::integer, sum(scored),
           sum(over_8), sum(over_9), sum(over_10), sum(histogram)
    FROM packed_dataset_counts
    WHERE is_in_block(entry_id, block) AND scored IS NOT NULL
    GROUP BY dataset_id, reference_id, hbos_version
) AS computed;

COMMENT ON VIEW block_datasets IS
    'Internal: the sums of dataset_counts over each block.';
CALL comment_shared_columns('block_datasets');
