-- Lock the chains (:entries, :positions) that no other session has locked, and return their keys.
SELECT entry_id, position
FROM unnest(CAST(:entries AS integer[]), CAST(:positions AS integer[])) AS requested (entry_id, position)
JOIN traces USING (entry_id, position)
FOR UPDATE OF traces SKIP LOCKED
