CREATE OR REPLACE VIEW yearly_trend AS
SELECT method, band, year, rate.entries, rate.residues, rate.pct AS pct_over_10,
       rate.pct / factor AS pct_low, CASE WHEN factor > 0 THEN least(rate.pct * factor, 100) END
           AS pct_high,
       sums[4]::bigint AS over_10, reference, hbos_version
FROM (
    SELECT method, band, year, reference, hbos_version, sum_moments(moments_10) AS sums
    FROM packed_yearly_totals
    WHERE n_scored > 0
    GROUP BY method, band, year, reference, hbos_version
) AS years
CROSS JOIN pooled_rate(sums) AS rate
CROSS JOIN exp(t_quantile(rate.entries - 1) * sqrt(rate.log_variance)) AS factor
ORDER BY method, band_order(band), reference, year;

COMMENT ON VIEW yearly_trend IS 'Anomalies in PDB entries by year of deposition, over distinct chains.';
COMMENT ON COLUMN yearly_trend.pct_low IS
    'The lower end of the 95% interval of pct_over_10, with the entry as the unit of sampling. '
    'NULL without two entries and an anomaly.';
COMMENT ON COLUMN yearly_trend.pct_high IS 'The upper end of that interval.';
CALL comment_shared_columns('yearly_trend');
