-- compare_eras at the paper's date and cutoffs, in one pass over the summaries instead of three.
CREATE OR REPLACE VIEW era_comparison AS
SELECT method, band, cutoff::double precision, compared.*, reference, hbos_version
FROM (
    SELECT method, band, reference, hbos_version,
           sum_moments(moments_8) FILTER (WHERE year < split) AS before_8,
           sum_moments(moments_9) FILTER (WHERE year < split) AS before_9,
           sum_moments(moments_10) FILTER (WHERE year < split) AS before_10,
           sum_moments(moments_8) FILTER (WHERE year >= split) AS after_8,
           sum_moments(moments_9) FILTER (WHERE year >= split) AS after_9,
           sum_moments(moments_10) FILTER (WHERE year >= split) AS after_10
    FROM packed_yearly_totals, (VALUES (2017)) AS paper (split)
    WHERE n_scored > 0
    GROUP BY method, band, reference, hbos_version
) AS eras
CROSS JOIN LATERAL (
    VALUES (8, before_8, after_8), (9, before_9, after_9), (10, before_10, after_10)
) AS cutoffs (cutoff, before, after)
CROSS JOIN compare_rates(before, after) AS compared
ORDER BY method, band_order(band), reference, cutoff;

COMMENT ON VIEW era_comparison IS
    'PDB entries deposited before 2017 against all deposited since, over distinct chains.';
COMMENT ON COLUMN era_comparison.cutoff IS 'Residues with HBOS over this are counted.';
COMMENT ON COLUMN era_comparison.pct_before IS 'The percentage of residues over the cutoff before the date.';
COMMENT ON COLUMN era_comparison.pct_after IS 'The percentage of residues over the cutoff from the date on.';
COMMENT ON COLUMN era_comparison.ratio IS 'pct_after / pct_before; under 1 if anomalies became rarer.';
COMMENT ON COLUMN era_comparison.ratio_low IS
    'The lower end of its 95% interval, with the entry as the unit of sampling. NULL unless each '
    'side has two entries and a residue over the cutoff.';
COMMENT ON COLUMN era_comparison.ratio_high IS 'The upper end of that interval.';
COMMENT ON COLUMN era_comparison.entries_before IS 'Entries deposited before the date.';
COMMENT ON COLUMN era_comparison.entries_after IS 'Entries deposited from the date on.';
COMMENT ON COLUMN era_comparison.residues_before IS 'Scored residues before the date.';
COMMENT ON COLUMN era_comparison.residues_after IS 'Scored residues from the date on.';
CALL comment_shared_columns('era_comparison');
