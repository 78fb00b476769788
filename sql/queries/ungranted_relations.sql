-- The tables and views in :names that :role cannot read and on which this user can grant access.
SELECT relname
FROM unnest(CAST(:names AS text[])) AS name
JOIN pg_class ON oid = to_regclass(name)
WHERE pg_has_role(relowner, 'USAGE') AND NOT has_table_privilege(CAST(:role AS name), oid, 'SELECT')
