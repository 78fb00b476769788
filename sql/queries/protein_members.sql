-- The current chains of the clusters :proteins, best resolution first, each with its last
-- comparison.
SELECT s.protein, t.entry_id, t.position, e.name, e.resolution, e.obsolete,
       e.pdb_id IS NOT NULL AS is_deposited, t.sequence, c.digest, c.dissent
FROM sequences AS s
JOIN traces AS t ON t.sequence = s.id
JOIN entries AS e ON e.id = t.entry_id AND e.is_current
LEFT JOIN comparisons AS c ON (c.entry_id, c.position) = (t.entry_id, t.position)
WHERE s.protein = ANY (:proteins)
ORDER BY s.protein, e.resolution NULLS LAST, e.pdb_id IS NULL, e.name, t.position
