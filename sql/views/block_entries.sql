-- valdb/archive/views.py fills in the placeholders.
-- The filter is outside the union, so that cached_entries can be read in the order of an index.
CREATE OR REPLACE VIEW block_entries AS
SELECT {cached_entry_columns}
FROM (
    SELECT true AS is_cached, * FROM cached_entries
    UNION ALL
    SELECT false, block, computed.*
    FROM unnest(ARRAY(SELECT block FROM stale_blocks WHERE summary = 'entries')) AS block
    CROSS JOIN LATERAL (
        SELECT entry_id, entry, scope, method, band, resolution, deposited, version, ingested_at,
               residues, errors, warnings, scored, over_10, pct_over_10,
               distinct_scored, distinct_over_10, first_scored, first_over_10,
               -- The title and each molecule, with ASCII's unit separator between them.
               lower(concat_ws(chr(31), concat(entry, ' ', title) COLLATE "default", (
                   SELECT string_agg(DISTINCT concat(molecule, ' ', organism), chr(31))
                   FROM chains WHERE entry_id = e.entry_id AND is_distinct
               ))) COLLATE "C",
               membrane_class, software, {provenance},
               distinct_compared, distinct_both_flag, distinct_hbos_only, distinct_wwpdb_only,
               checked_residues, {metrics}
        FROM packed_entry_metrics AS e
        WHERE is_in_block(entry_id, block)
        ORDER BY entry_id  -- keeps the planner from joining the tables for all blocks at once
    ) AS computed
) AS candidates
WHERE NOT is_cached OR block <> ALL (ARRAY(SELECT block FROM stale_blocks WHERE summary = 'entries'));

COMMENT ON VIEW block_entries IS
    'Internal: what a search filters and sorts by, for each current entry.';
CALL comment_shared_columns('block_entries');
