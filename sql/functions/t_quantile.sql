-- Exact values up to four degrees of freedom, rounded down; beyond, the Cornish-Fisher expansion
-- (Abramowitz & Stegun 26.7.5), which is then good to 0.1%.
CREATE OR REPLACE FUNCTION t_quantile(freedom double precision) RETURNS double precision
IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN freedom < 5 THEN (ARRAY[12.7062, 4.3027, 3.1824, 2.7764])[greatest(floor(freedom), 1)]
    ELSE 1.959964 + 2.372272 / freedom + 2.822499 / freedom ^ 2 + 2.555850 / freedom ^ 3
END;

COMMENT ON FUNCTION t_quantile IS 'The 97.5% point of Student''s t.';
