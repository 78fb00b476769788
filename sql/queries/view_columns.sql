-- A view's columns, with the category of each one's type and its comment.
SELECT attname, typcategory, col_description(attrelid, attnum)
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = CAST(:view AS regclass)
ORDER BY attnum
