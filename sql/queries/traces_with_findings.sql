-- The sequence and CA coordinates of the chains (:entries, :positions), and the findings that start
-- in each.
SELECT entry_id, position, c.sequence AS letters, t.packed, t.start, (
    SELECT json_agg(f) FROM (
        SELECT ctid, * FROM entry_findings
        WHERE entry_id = t.entry_id AND chain = c.name AND NOT is_explained
          AND first BETWEEN t.start AND t.start + length(c.sequence) - 1
    ) AS f
) AS findings
FROM unnest(CAST(:entries AS integer[]), CAST(:positions AS integer[])) AS requested (entry_id, position)
JOIN traces AS t USING (entry_id, position)
JOIN chains AS c USING (entry_id, position)
