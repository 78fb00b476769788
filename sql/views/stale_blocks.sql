-- The blocks end at the last ID ever assigned, so that they include those of removed entries.
CREATE OR REPLACE VIEW stale_blocks AS
SELECT summary, block
FROM unnest(ARRAY['columns', 'datasets', 'entries', 'regions', 'totals']) AS summary,
     generate_series(0, (SELECT last_value::integer FROM entries_id_seq) / get_block_size()) AS block
EXCEPT
SELECT summary, block FROM cached_blocks
WHERE block <> ALL (ARRAY(SELECT DISTINCT block FROM changed_blocks));

COMMENT ON VIEW stale_blocks IS
    'Internal: the blocks of each summary that are not cached, or changed since.';
CALL comment_shared_columns('stale_blocks');
