-- The number of chains of entry :id whose sequence cluster has another PDB entry with a resolution
-- of :resolution or better.
SELECT count(*)
FROM traces AS entry_trace
JOIN sequences AS s ON s.id = entry_trace.sequence
JOIN comparisons AS c ON (c.entry_id, c.position) = (entry_trace.entry_id, entry_trace.position)
WHERE entry_trace.entry_id = :id AND EXISTS (
    SELECT FROM sequences AS cluster_sequence
    JOIN traces AS t ON t.sequence = cluster_sequence.id
    JOIN entries AS e ON e.id = t.entry_id
    WHERE cluster_sequence.protein = s.protein AND e.id <> :id AND e.is_current AND NOT e.obsolete
      AND e.pdb_id IS NOT NULL AND e.resolution <= CAST(:resolution AS real)
)
