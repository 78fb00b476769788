-- A summary stores a vector of counts as one numeric, 10 digits per count, with the first count in
-- the lowest digits. sum() then adds vectors elementwise, many times faster than unnesting arrays.
CREATE OR REPLACE FUNCTION unpacked(packed numeric) RETURNS bigint[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
    SELECT array_agg(right(left(digits, length(digits) - 10 * slot), 10)::bigint ORDER BY slot)
    FROM CAST(packed AS text) AS digits, generate_series(0, (length(digits) - 1) / 10) AS slot
$$;

COMMENT ON FUNCTION unpacked IS 'The counts in a packed vector, or in a sum of them.';
