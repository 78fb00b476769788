-- A read-only role that can read everything this user can. :reader need not read the job queue.
SELECT CASE
    WHEN current_setting('is_superuser')::boolean THEN 'pg_read_all_data'
    ELSE rolname::text
END
FROM (SELECT) AS single_row
LEFT JOIN pg_roles AS reader ON rolname = :reader
WHERE NOT EXISTS (
    SELECT FROM pg_class
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND has_table_privilege(pg_class.oid, 'SELECT')
      AND relname NOT LIKE 'procrastinate%'
      AND pg_class.oid NOT IN (
          SELECT conrelid FROM pg_constraint WHERE confrelid = to_regclass('procrastinate_jobs')
      )
      AND (relrowsecurity OR NOT current_setting('is_superuser')::boolean AND NOT (
          has_table_privilege(reader.oid, pg_class.oid, 'SELECT')
          AND has_schema_privilege(reader.oid, relnamespace, 'USAGE')
          OR relnamespace = 'pg_catalog'::regnamespace
      ))
)
