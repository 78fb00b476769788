-- One page of the entries of :protein, in the register check's order of resolution, obsolete
-- entries last. All entries are counted; metadata is read only for the page.
WITH members AS (
    SELECT entry_id, entry, resolution, obsolete, array_agg(chain ORDER BY position) AS chains,
           min(uniprot) AS uniprot
    FROM protein_chains
    WHERE protein = :protein
    GROUP BY entry_id, entry, resolution, obsolete
), page AS (
    SELECT * FROM members
    ORDER BY obsolete, resolution NULLS LAST, entry LIMIT :limit OFFSET :offset
)
SELECT (SELECT count(*) FROM members) AS total,
       ARRAY(
           SELECT uniprot FROM members WHERE uniprot IS NOT NULL
           GROUP BY uniprot ORDER BY count(*) DESC, uniprot
       ) AS uniprot,
       (SELECT length(translate(letters, '/X', '')) FROM sequences WHERE id = :protein) AS length,
       ARRAY(
           SELECT json_build_object(
               'entry', page.entry, 'title', title, 'method', method, 'resolution', page.resolution,
               'deposited', deposited, 'obsolete', page.obsolete, 'chains', chains,
               'checked', errors IS NOT NULL, 'entry_id', entry_id,
               'sequences', ARRAY(
                   SELECT DISTINCT id FROM traces JOIN sequences ON id = sequence
                   WHERE entry_id = page.entry_id AND protein = :protein
               )
           )
           FROM page JOIN entries ON id = entry_id LEFT JOIN finding_counts USING (entry_id)
           ORDER BY page.obsolete, page.resolution NULLS LAST, page.entry
       ) AS entries
