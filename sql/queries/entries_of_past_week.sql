-- The 5 entries of the past 7 days that gained the most errors, each with the totals of those days.
-- The totals have one row, with a NULL `entry`, if none gained any. A first version gains all of its
-- errors, and a later one those that exceed the count of the version before it.
WITH recent AS NOT MATERIALIZED (
    SELECT * FROM block_entries WHERE ingested_at > now() - interval '7 days'
), gains AS MATERIALIZED (
    SELECT entry_id, version,
           errors - CASE WHEN version = 1 THEN 0 ELSE (
               SELECT errors FROM entries AS previous JOIN finding_counts ON entry_id = previous.id
               WHERE (previous.name, previous.version) = (recent.entry, recent.version - 1)
           ) END AS gained_errors
    FROM recent
    WHERE version > 1 OR errors > 0
)
SELECT totals.*, name AS entry, gained_errors, errors, version, method, resolution, title, obsolete
FROM (
    SELECT (SELECT count(*) FROM recent WHERE version = 1) AS new_count,
           count(*) FILTER (WHERE version = 1) AS new_with_errors,
           count(*) FILTER (WHERE version > 1) AS revised_count,
           count(*) FILTER (WHERE version > 1 AND gained_errors > 0) AS revised_with_more_errors
    FROM gains
) AS totals
LEFT JOIN (
    (
        SELECT entry_id, gained_errors FROM gains WHERE gained_errors > 0
        ORDER BY gained_errors DESC, entry_id LIMIT 5
    ) AS largest_gains
    JOIN entries ON id = entry_id
    JOIN finding_counts USING (entry_id)
) ON true
ORDER BY gained_errors DESC, entry_id
