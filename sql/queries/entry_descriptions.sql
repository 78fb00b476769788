-- The EMDB IDs of the current :entries, and their molecules and organisms, longest chain first.
SELECT e.name AS entry, e.emdb_id,
       ARRAY(
           SELECT molecule FROM chains WHERE entry_id = e.id AND molecule IS NOT NULL
           GROUP BY molecule ORDER BY max(length(sequence)) DESC, molecule
       ) AS molecules,
       ARRAY(
           SELECT organism FROM chains WHERE entry_id = e.id AND organism IS NOT NULL
           GROUP BY organism ORDER BY max(length(sequence)) DESC, organism
       ) AS organisms
FROM entries AS e
WHERE e.is_current AND e.name = ANY (:entries)
