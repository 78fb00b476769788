-- The appended '.' keeps the argument of left() negative at slot 0, where -0 would return ''.
CREATE OR REPLACE FUNCTION packed_count(packed numeric, slot integer) RETURNS bigint
IMMUTABLE PARALLEL SAFE
RETURN ('0' || right(left(packed::text || '.', -10 * slot - 1), 10))::bigint;

COMMENT ON FUNCTION packed_count IS 'One of the counts that unpacked() lists; 0 past the last.';
