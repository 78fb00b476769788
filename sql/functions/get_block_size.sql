CREATE OR REPLACE FUNCTION get_block_size() RETURNS integer
IMMUTABLE PARALLEL SAFE
RETURN 2048;

COMMENT ON FUNCTION get_block_size IS 'The number of consecutive entry IDs that are summarized together.';
