-- valdb/archive/views.py fills in the placeholders.
CREATE OR REPLACE VIEW block_totals AS
SELECT * FROM cached_totals
WHERE block <> ALL (ARRAY(SELECT block FROM stale_blocks WHERE summary = 'totals'))
UNION ALL
SELECT block, computed.*
FROM unnest(ARRAY(SELECT block FROM stale_blocks WHERE summary = 'totals')) AS block
CROSS JOIN LATERAL (
    SELECT grouping(year) = 0, scope, method, band, year, step, is_dated, {provenance},
           count(*)::integer,
           moments(distinct_over_8, distinct_scored), moments(distinct_over_9, distinct_scored),
           moments(distinct_over_10, distinct_scored), count(distinct_scored)::integer,
           count(errors)::integer, count(errors) FILTER (WHERE checked_residues > 0)::integer,
           count(*) FILTER (WHERE errors > 0)::integer,
           {metric_sums},
           count(d.anomalies)::integer, sum(d.anomalies), sum(supported_anomalies),
           sum(unsupported_anomalies),
           count(compared)::integer, sum(compared), sum(both_flag), sum(hbos_only), sum(wwpdb_only),
           sum(neither), sum(distinct_compared), sum(distinct_both_flag), sum(distinct_hbos_only),
           sum(distinct_wwpdb_only), sum(distinct_neither),
           -- These are wide, and no trend needs them by year.
           CASE WHEN grouping(year) = 1 THEN sum(scored_by_type) END,
           CASE WHEN grouping(year) = 1 THEN sum(anomalies_by_type) END,
           CASE WHEN grouping(year) = 1 THEN sum(anomalies_by_feature) END
    FROM packed_entry_metrics
    CROSS JOIN LATERAL (
        VALUES (date_part('year', deposited)::integer, floor(resolution * 2), deposited IS NOT NULL)
    ) AS bins (year, step, is_dated)
    LEFT JOIN (
        SELECT entry_id, anomalies, supported_anomalies, unsupported_anomalies
        FROM density_summaries WHERE anomalies > 0
    ) AS d USING (entry_id)
    WHERE is_in_block(entry_id, block)
    GROUP BY scope, method, band, is_dated, {provenance}, GROUPING SETS (year, step)
) AS computed;

COMMENT ON VIEW block_totals IS
    'Internal: sums over the current entries of each block, once by year and once by step of 0.5 Å.';
CALL comment_shared_columns('block_totals');
