-- The log has no index and is only appended to, so writers never wait for each other.
CREATE OR REPLACE FUNCTION log_changed_block() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'entries' THEN
        INSERT INTO changed_blocks VALUES (coalesce(NEW.id, OLD.id) / get_block_size());
    ELSE
        INSERT INTO changed_blocks VALUES (coalesce(NEW.entry_id, OLD.entry_id) / get_block_size());
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    table_name text;
BEGIN
    FOREACH table_name IN ARRAY ARRAY[
        'entries', 'hbos_summaries', 'stereochemistry_summaries', 'membrane_summaries',
        'region_summaries', 'density_summaries', 'finding_counts', 'longest_chains', 'wwpdb_reports'
    ] LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER log_changed_block AFTER INSERT OR UPDATE OR DELETE ON %I '
            'FOR EACH ROW EXECUTE FUNCTION log_changed_block()', table_name
        );
    END LOOP;
END $$;

-- Chains are inserted only together with a change to their entry, and an entry can have thousands.
CREATE OR REPLACE TRIGGER log_changed_block AFTER UPDATE ON chains
FOR EACH ROW EXECUTE FUNCTION log_changed_block();
