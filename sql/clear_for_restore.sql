-- Drop an archive that holds no data, before a backup is loaded. Raise, with nothing changed, if
-- that would drop an object that is not valdb's. These settings list valdb's names, except the
-- job queue's:
--   valdb.relations    tables and views
--   valdb.routines     functions, aggregates and procedures
--   valdb.table_parts  indexes, constraints, and columns as TABLE.COLUMN
DO $$
DECLARE
    relation_names text[] := string_to_array(current_setting('valdb.relations'), ' ');
    routine_names text[] := string_to_array(current_setting('valdb.routines'), ' ');
    part_names text[] := string_to_array(current_setting('valdb.table_parts'), ' ');
    queue_pattern text := '^(procrastinate_.*|job_files|job_failures)$';
    schema_id oid := (SELECT oid FROM pg_namespace WHERE nspname = current_schema);
    -- Without an archive, an object that has one of valdb's names is the user's.
    has_archive boolean := EXISTS (
        SELECT FROM pg_class WHERE relnamespace = schema_id AND relname = 'valdb_version'
    );
    relation record;
    has_data boolean;
    valdb_relations oid[] := '{}';
    declared_tables oid[];  -- those whose parts are in part_names
    used_by_tables oid[];
    valdb_routines oid[];
    valdb_types oid[];
    user_objects text;
    drop_statement text;
BEGIN
    FOR relation IN
        SELECT oid::regclass AS id, relname, relkind FROM pg_class
        WHERE relnamespace = schema_id AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
        ORDER BY oid
    LOOP
        has_data := NOT has_archive
            OR NOT (relation.relname = ANY (relation_names) OR relation.relname ~ queue_pattern);
        IF NOT has_data THEN
            -- Blocks new rows and new dependent objects until the transaction ends.
            EXECUTE format('LOCK TABLE %s', relation.id);
            valdb_relations := valdb_relations || relation.id::oid;
        END IF;
        IF NOT has_data AND relation.relkind = 'r' THEN
            -- All other data depends on the rows of these four tables.
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', relation.id, CASE
                WHEN relation.relname IN ('entries', 'procrastinate_jobs') THEN 'true'
                WHEN relation.relname = 'datasets' THEN 'id > 5'  -- beyond the paper's five
                WHEN relation.relname = 'hbos_references' THEN 'id > 1'  -- beyond the shipped one
                ELSE 'false'
            END) INTO has_data;
        END IF;
        IF has_data THEN
            RAISE 'this database already holds data (in %). %', relation.relname,
                'Restore into a new VALDB_HOME, or an empty database';
        END IF;
    END LOOP;
    IF NOT has_archive THEN
        RETURN;
    END IF;

    declared_tables := ARRAY(
        SELECT oid FROM pg_class WHERE oid = ANY (valdb_relations)
          AND relname IN (SELECT split_part(name, '.', 1) FROM unnest(part_names) AS name)
    );
    -- Migrations create the types and functions that columns are defined with.
    used_by_tables := ARRAY(
        SELECT refobjid FROM pg_depend
        LEFT JOIN pg_attrdef ON classid = pg_attrdef.tableoid AND objid = pg_attrdef.oid
        WHERE classid = 'pg_class'::regclass AND objid = ANY (declared_tables)
           OR adrelid = ANY (declared_tables)
        EXCEPT SELECT objid FROM pg_depend WHERE deptype = 'e'
    );
    -- valdb overloads no name, so a later routine of the same name is the user's.
    valdb_routines := ARRAY(
        SELECT DISTINCT ON (proname) oid FROM pg_proc
        WHERE pronamespace = schema_id
          AND (proname = ANY (routine_names) OR proname ~ '^procrastinate_'
               OR oid = ANY (used_by_tables))
        ORDER BY proname, oid
    );
    valdb_types := ARRAY(
        SELECT oid FROM pg_type
        WHERE typnamespace = schema_id AND typarray <> 0
          AND (typname ~ '^procrastinate_' OR ARRAY[oid, typarray] && used_by_tables)
    );

    WITH RECURSIVE valdb_parts (classid, objid) AS (
        SELECT tableoid, oid FROM pg_attrdef
        UNION ALL
        SELECT pg_class.tableoid, oid FROM pg_class JOIN pg_index ON indexrelid = oid
        WHERE relname = ANY (part_names) OR indrelid <> ALL (declared_tables)
        UNION ALL
        SELECT tableoid, oid FROM pg_class WHERE relkind = 'S' AND relname ~ queue_pattern
        UNION ALL
        SELECT tableoid, oid FROM pg_constraint
        WHERE conname = ANY (part_names) OR conrelid <> ALL (declared_tables)
        UNION ALL
        SELECT tableoid, oid FROM pg_trigger
        WHERE tgname ~ queue_pattern OR tgname = ANY (routine_names)
    ), valdb_objects (classid, objid) AS (
        SELECT 'pg_class'::regclass::oid, unnest(valdb_relations)
        UNION SELECT 'pg_proc'::regclass::oid, unnest(valdb_routines)
        UNION SELECT 'pg_type'::regclass::oid, unnest(valdb_types)
        UNION
        -- Dependency type 'i' is part of an object's implementation; 'a' is attached to it.
        SELECT dependent.classid, dependent.objid
        FROM valdb_objects AS parent
        JOIN pg_depend AS dependent ON (refclassid, refobjid) = (parent.classid, parent.objid)
        WHERE deptype = 'i'
           OR deptype = 'a' AND (dependent.classid, dependent.objid) IN (TABLE valdb_parts)
    ), dependents AS (
        SELECT classid, objid, objsubid FROM pg_depend
        WHERE (refclassid, refobjid) IN (TABLE valdb_objects)
          AND (classid, objid) NOT IN (TABLE valdb_objects)
        UNION
        SELECT pg_class.tableoid, attrelid, attnum
        FROM pg_attribute JOIN pg_class ON oid = attrelid
        WHERE attrelid = ANY (declared_tables) AND attnum > 0 AND NOT attisdropped
          AND relname || '.' || attname <> ALL (part_names)
    )
    SELECT string_agg(DISTINCT description, ', ' ORDER BY description) INTO user_objects
    FROM dependents, regexp_replace(
        pg_describe_object(classid, objid, objsubid), '^rule _RETURN on ', ''
    ) AS description;
    IF user_objects IS NOT NULL THEN
        RAISE 'it would drop objects that depend on this archive: %. %', user_objects,
            'Drop them first, or restore into a new VALDB_HOME or an empty database';
    END IF;

    FOR drop_statement IN
        SELECT format('DROP %s IF EXISTS %s CASCADE', kind, name) FROM (
            SELECT 1, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass::text
            FROM pg_class WHERE oid = ANY (valdb_relations)
            UNION ALL SELECT 2, 'ROUTINE', unnest(valdb_routines)::regprocedure::text
            UNION ALL SELECT 3, 'TYPE', unnest(valdb_types)::regtype::text
        ) AS objects (step, kind, name)
        ORDER BY step, name  -- which also reads every name before anything is dropped
    LOOP
        EXECUTE drop_statement;
    END LOOP;
END $$;
