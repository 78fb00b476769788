CREATE OR REPLACE VIEW entry_regions AS
SELECT e.name AS entry, m.membrane_class, r.region, r.scored AS residues,
       r.total / r.scored AS qmeanbrane, m.model AS qmeanbrane_model, m.qmeanbrane_version,
       e.method, e.resolution, e.band, e.deposited, e.pdb_id, e.obsolete, r.entry_id
FROM entries AS e
JOIN membrane_summaries AS m ON m.entry_id = e.id
JOIN region_summaries AS r ON r.entry_id = e.id
WHERE e.is_current;

COMMENT ON VIEW entry_regions IS
    'Mean QMEANBrane in each region of each current membrane entry, over its distinct chains.';
CALL comment_shared_columns('entry_regions');
