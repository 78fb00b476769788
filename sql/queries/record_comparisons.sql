-- Upsert the comparisons in the JSON :rows. Delete those with a NULL digest, whose chains have no
-- reference.
WITH new_rows AS (SELECT * FROM json_populate_recordset(NULL::comparisons, :rows)),
deleted AS (
    DELETE FROM comparisons AS c USING new_rows
    WHERE (c.entry_id, c.position) = (new_rows.entry_id, new_rows.position) AND new_rows.digest IS NULL
)
INSERT INTO comparisons SELECT * FROM new_rows WHERE digest IS NOT NULL
ON CONFLICT (entry_id, position) DO UPDATE SET digest = excluded.digest, dissent = excluded.dissent
