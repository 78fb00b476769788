-- Datasets and sequence clusters also apply to entries that are not committed yet, whose blocks
-- cannot be logged here. The lock that DELETE takes keeps refresh_cached_block from caching those
-- until this transaction ends.
CREATE OR REPLACE FUNCTION invalidate_cached_blocks() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'sequences' THEN
        DELETE FROM cached_blocks WHERE summary = 'columns' AND block = ANY (ARRAY(
            SELECT entry_id / get_block_size() FROM traces JOIN longest_chains USING (entry_id, sequence)
            WHERE sequence = coalesce(NEW.id, OLD.id)
        ));
    ELSE
        DELETE FROM cached_blocks WHERE summary = 'datasets';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER invalidate_cached_blocks AFTER INSERT OR UPDATE OR DELETE ON sequences
FOR EACH ROW EXECUTE FUNCTION invalidate_cached_blocks();
CREATE OR REPLACE TRIGGER invalidate_cached_blocks AFTER INSERT OR UPDATE ON datasets
EXECUTE FUNCTION invalidate_cached_blocks();
CREATE OR REPLACE TRIGGER invalidate_cached_blocks AFTER INSERT OR UPDATE OR DELETE ON dataset_lists
EXECUTE FUNCTION invalidate_cached_blocks();

-- An upgrade runs this file, and may have changed the definition of any summary.
DELETE FROM cached_blocks;
