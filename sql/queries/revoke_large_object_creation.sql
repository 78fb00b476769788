-- Revoke the default privilege to create large objects, with which any role can fill the disk. Only
-- a superuser can revoke it.
DO $$ BEGIN
    IF current_setting('is_superuser')::boolean
       AND has_function_privilege('public', 'lo_create(oid)', 'EXECUTE') THEN
        REVOKE EXECUTE ON FUNCTION lo_creat, lo_create, lo_from_bytea FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION lo_creat, lo_create, lo_from_bytea TO pg_database_owner;
    END IF;
END $$
