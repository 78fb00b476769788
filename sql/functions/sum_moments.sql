CREATE OR REPLACE AGGREGATE sum_moments(double precision[]) (
    SFUNC = float8_regr_combine,
    COMBINEFUNC = float8_regr_combine,
    STYPE = double precision[],
    INITCOND = '{0,0,0,0,0,0}',
    PARALLEL = SAFE
);

COMMENT ON AGGREGATE sum_moments(double precision[]) IS 'moments() of the union of several groups.';
