-- valdb/archive/views.py fills in the placeholders, and valdb/statistics/entry_columns.py decodes
-- the columns. A text is packed as its index in the block's sorted list of labels.
CREATE OR REPLACE VIEW block_columns AS
SELECT * FROM cached_columns
WHERE block <> ALL (ARRAY(SELECT block FROM stale_blocks WHERE summary = 'columns'))
UNION ALL
SELECT block, computed.*
FROM unnest(ARRAY(SELECT block FROM stale_blocks WHERE summary = 'columns')) AS block
CROSS JOIN LATERAL (
    -- A cluster ID is 15 hexadecimal digits. An entry without one forms a cluster of its own.
    SELECT string_agg(int4send(entry_id), ''),
           string_agg(float8send(coalesce(resolution, 'NaN')), ''),
           string_agg(int8send(coalesce(('x' || protein)::bit(60)::bigint, -entry_id)), ''),
           string_agg(float4send(coalesce((deposited - date '1970-01-01')::real, 'NaN')), ''),
           {packed_numbers}, {packed_label_indices}, {label_lists}
    FROM (
        SELECT *, {label_indices}
        FROM packed_entry_metrics
        LEFT JOIN (SELECT entry_id, sequence AS id FROM longest_chains) AS longest USING (entry_id)
        LEFT JOIN (SELECT id, protein FROM sequences) AS clusters USING (id)
        WHERE is_in_block(entry_id, block) AND scope = 'pdb'
        ORDER BY entry_id
    ) AS members
    HAVING count(*) > 0
) AS computed;

COMMENT ON VIEW block_columns IS
    'Internal: the current PDB entries of each block, with each column packed for NumPy.';
CALL comment_shared_columns('block_columns');
