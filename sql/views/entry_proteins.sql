CREATE OR REPLACE VIEW entry_proteins AS
SELECT e.name AS entry, s.protein, e.id AS entry_id
FROM entries AS e
JOIN longest_chains AS c ON c.entry_id = e.id
JOIN sequences AS s ON s.id = c.sequence
WHERE e.is_current;

COMMENT ON VIEW entry_proteins IS
    'The sequence cluster of each current entry''s longest chain, which the trends use.';
CALL comment_shared_columns('entry_proteins');
