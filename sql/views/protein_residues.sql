-- A chain's alignment is kept as segments: from each of `starts` on, a residue's position in the
-- protein is its index in the chain plus that segment's offset, or NULL where it has none.
CREATE OR REPLACE VIEW protein_residues AS
SELECT * FROM (
    SELECT s.protein,
           r.position - t.start + s.offsets[width_bucket(r.position - t.start, s.starts)]
               AS protein_position,
           e.name AS entry, r.chain, r.number, r.insertion, r.residue, r.position, e.id AS entry_id,
           r.hbos, r.outlier_rank, r.quality
    FROM entries AS e
    JOIN traces AS t ON t.entry_id = e.id
    JOIN sequences AS s ON s.id = t.sequence
    -- OFFSET 0 forces an index lookup per entry; a large cluster would otherwise scan the table.
    CROSS JOIN LATERAL (
        SELECT chain, number, insertion, residue, position, hbos, outlier_rank, quality
        FROM residues WHERE entry_id = e.id OFFSET 0
    ) AS r
    WHERE e.is_current
) AS aligned
WHERE protein_position IS NOT NULL;

COMMENT ON VIEW protein_residues IS
    'The position of each residue in its sequence cluster. Tags and fusion partners have no row.';
CALL comment_shared_columns('protein_residues');
COMMENT ON COLUMN protein_residues.protein_position IS
    'Counts the residues of the protein''s longest chain from 1, and is the same in every entry.';
