CREATE OR REPLACE FUNCTION is_in_block(entry_id integer, block integer) RETURNS boolean
IMMUTABLE PARALLEL SAFE
RETURN entry_id >= block * get_block_size() AND entry_id < (block + 1) * get_block_size();
