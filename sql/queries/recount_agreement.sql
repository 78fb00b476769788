-- Count the residues of entry :id that HBOS and the wwPDB report flag, among those that both
-- evaluate.
UPDATE wwpdb_reports SET (
    anomalies, flagged_anomalies,
    distinct_compared, distinct_flagged, distinct_anomalies, distinct_flagged_anomalies
) = (
    SELECT count(*) FILTER (WHERE hbos > 10), count(kinds) FILTER (WHERE hbos > 10),
           count(*) FILTER (WHERE is_distinct), count(kinds) FILTER (WHERE is_distinct),
           count(*) FILTER (WHERE is_distinct AND hbos > 10),
           count(kinds) FILTER (WHERE is_distinct AND hbos > 10)
    FROM residues AS r
    LEFT JOIN wwpdb_outliers AS o USING (entry_id, position)
    JOIN chains AS c ON c.entry_id = r.entry_id AND c.name = r.chain
    WHERE r.entry_id = :id AND hbos IS NOT NULL AND (o.entry_id IS NULL OR kinds IS NOT NULL)
    HAVING EXISTS (SELECT FROM hbos_summaries WHERE entry_id = :id)
)
WHERE entry_id = :id
