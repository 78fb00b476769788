-- Residues of one entry are correlated, so the entry is the sampling unit: the rate is a ratio
-- estimator, with the linearised variance of cluster sampling.
CREATE OR REPLACE FUNCTION pooled_rate(m double precision[])
RETURNS TABLE (entries bigint, residues bigint, pct double precision, log_variance double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT n::bigint, x::bigint, percent(y, x),
           abs(syy - 2 * rate * sxy + rate ^ 2 * sxx) * n / nullif((n - 1) * y ^ 2, 0)
    FROM (VALUES (m[1], m[2], m[3], m[4], m[5], m[6], m[4] / nullif(m[2], 0)))
        AS sums (n, x, sxx, y, syy, sxy, rate)
$$;

COMMENT ON FUNCTION pooled_rate IS
    'From moments(): the pooled percentage and the variance of its logarithm, which is NULL '
    'without two entries and an anomaly.';
