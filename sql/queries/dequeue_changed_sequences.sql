-- Dequeue up to :batch_size rows of changed_sequences. For each sequence, return its row in
-- sequences and one chain of a current entry, where these exist. Coordinates are returned only for
-- a sequence that is not yet clustered.
WITH dequeued AS (
    DELETE FROM changed_sequences
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM changed_sequences LIMIT :batch_size))
    RETURNING sequence AS id
)
SELECT id, s.letters, s.protein, s.is_local AS was_local, chain.sequence AS chain_letters,
       NOT EXISTS (
           SELECT FROM traces AS t JOIN entries AS e ON e.id = t.entry_id
           WHERE t.sequence = changed.id AND e.is_current AND e.pdb_id IS NOT NULL
       ) AS is_local,
       CASE WHEN s.id IS NULL THEN chain.packed END AS packed,
       (SELECT count(*) FROM dequeued) AS dequeued_count
FROM (SELECT DISTINCT id FROM dequeued) AS changed
LEFT JOIN sequences AS s USING (id)
LEFT JOIN LATERAL (
    SELECT c.sequence, t.packed
    FROM traces AS t JOIN chains AS c USING (entry_id, position)
    JOIN entries AS e ON e.id = t.entry_id
    WHERE t.sequence = changed.id AND e.is_current LIMIT 1
) AS chain ON true
