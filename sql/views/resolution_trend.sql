CREATE OR REPLACE VIEW resolution_trend AS
SELECT method, resolution_from, resolution_under, rate.entries, rate.residues,
       rate.pct AS pct_over_10,
       rate.pct / factor AS pct_low, CASE WHEN factor > 0 THEN least(rate.pct * factor, 100) END
           AS pct_high,
       sums[4]::bigint AS over_10, reference, hbos_version
FROM (
    SELECT method, resolution_from, resolution_under, reference, hbos_version, sum_moments(moments_10) AS sums
    FROM packed_resolution_totals
    WHERE n_scored > 0
    GROUP BY method, resolution_from, resolution_under, reference, hbos_version
) AS steps
CROSS JOIN pooled_rate(sums) AS rate
CROSS JOIN exp(t_quantile(rate.entries - 1) * sqrt(rate.log_variance)) AS factor
ORDER BY method, reference, resolution_from;

COMMENT ON VIEW resolution_trend IS 'Anomalies in PDB entries in steps of 0.5 Å, over distinct chains.';
COMMENT ON COLUMN resolution_trend.pct_low IS 'As in yearly_trend.';
COMMENT ON COLUMN resolution_trend.pct_high IS 'As in yearly_trend.';
CALL comment_shared_columns('resolution_trend');
