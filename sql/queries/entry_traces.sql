-- The sequence and CA coordinates of the chains (:entries, :positions).
SELECT entry_id, c.sequence AS letters, t.packed, t.start
FROM unnest(CAST(:entries AS integer[]), CAST(:positions AS integer[])) AS requested (entry_id, position)
JOIN traces AS t USING (entry_id, position)
JOIN chains AS c USING (entry_id, position)
ORDER BY entry_id, position
