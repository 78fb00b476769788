-- The interval is symmetric in the ratio's logarithm, with Welch's degrees of freedom.
CREATE OR REPLACE FUNCTION compare_rates(before double precision[], after double precision[])
RETURNS TABLE (
    pct_before double precision, pct_after double precision,
    ratio double precision, ratio_low double precision, ratio_high double precision,
    entries_before bigint, entries_after bigint, residues_before bigint, residues_after bigint
)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT b.pct, a.pct, ratio, ratio / factor, ratio * factor,
           b.entries, a.entries, b.residues, a.residues
    FROM pooled_rate(before) AS b, pooled_rate(after) AS a,
    LATERAL (
        SELECT a.pct / nullif(b.pct, 0) AS ratio,
               a.log_variance + b.log_variance AS variance,
               a.log_variance ^ 2 / nullif(a.entries - 1, 0)
                   + b.log_variance ^ 2 / nullif(b.entries - 1, 0) AS welch_denominator
    ) AS pooled,
    LATERAL (
        SELECT exp(t_quantile(variance ^ 2 / nullif(welch_denominator, 0)) * sqrt(variance)) AS factor
    ) AS margin
$$;

COMMENT ON FUNCTION compare_rates IS
    'From moments() of two groups of entries: their rates, after over before, and its 95% interval.';
