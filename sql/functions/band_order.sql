CREATE OR REPLACE FUNCTION band_order(band text) RETURNS integer
IMMUTABLE PARALLEL SAFE
RETURN array_position('{<1.5,1.5-2,2-4,4-6,>6}', band);

COMMENT ON FUNCTION band_order IS 'Sorts resolution bands from the finest to the coarsest.';
