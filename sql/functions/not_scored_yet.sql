CREATE OR REPLACE FUNCTION not_scored_yet(run integer) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN run IS NULL THEN 'not scored yet' END;

COMMENT ON FUNCTION not_scored_yet IS 'The reason ''not scored yet'' if run is NULL; otherwise NULL.';
