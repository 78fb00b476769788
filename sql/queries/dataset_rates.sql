-- The anomalies of the searched entry, in the chains that :dataset selects.
SELECT entry_id, percent(anomaly_count, scored_count) AS measure, anomaly_count AS measure_residues
FROM (SELECT (SELECT chains FROM datasets WHERE name = :dataset)) AS selection (chains),
LATERAL (
    SELECT CASE chains WHEN 'first' THEN first_over_10 WHEN 'all' THEN over_10 ELSE distinct_over_10 END,
           CASE chains WHEN 'first' THEN first_scored WHEN 'all' THEN scored ELSE distinct_scored END
) AS counts (anomaly_count, scored_count)
