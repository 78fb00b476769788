-- Cache one stale summary of one block, and return whether there was one.
-- A change that this transaction does not see keeps its row in changed_blocks.
CREATE OR REPLACE FUNCTION refresh_cached_block() RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    stale record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN false;  -- a snapshot from before the lock could miss a change that is no longer logged
    END IF;
    LOCK cached_blocks IN SHARE ROW EXCLUSIVE MODE;
    WITH changed AS (DELETE FROM changed_blocks RETURNING block)
    DELETE FROM cached_blocks WHERE block = ANY (ARRAY(SELECT DISTINCT block FROM changed));
    -- A single block is summarized quickly enough by each query.
    SELECT * INTO stale FROM stale_blocks
    WHERE (SELECT last_value FROM entries_id_seq) >= get_block_size()
    ORDER BY block, summary LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    EXECUTE format('DELETE FROM cached_%s WHERE block = $1', stale.summary) USING stale.block;
    EXECUTE format(
        'INSERT INTO cached_%1$s SELECT * FROM block_%1$s WHERE block = $1', stale.summary
    ) USING stale.block;
    INSERT INTO cached_blocks VALUES (stale.summary, stale.block);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;  -- the holder refreshes the cache after its own transaction
END $$;
