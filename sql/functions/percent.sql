CREATE OR REPLACE FUNCTION percent(part double precision, whole double precision)
RETURNS double precision
IMMUTABLE PARALLEL SAFE
RETURN 100 * part / nullif(whole, 0);

COMMENT ON FUNCTION percent IS '100 * part / whole; NULL if whole is 0.';
