-- The transition state of PostgreSQL's regr_* aggregates: {n, Σx, Sxx, Σy, Syy, Sxy}, where the
-- S are sums of products about the means.
CREATE OR REPLACE AGGREGATE moments(y double precision, x double precision) (
    SFUNC = float8_regr_accum,
    COMBINEFUNC = float8_regr_combine,
    STYPE = double precision[],
    INITCOND = '{0,0,0,0,0,0}',
    PARALLEL = SAFE
);

COMMENT ON AGGREGATE moments(double precision, double precision) IS
    'The sufficient statistics of a group of entries for compare_rates: y anomalies in x residues each.';
