-- The findings of :entries in the cluster :protein. A finding shared by copies of a chain is one
-- row, with the author's numbers of its first chain.
SELECT entry_id, protein_first, protein_last, kind, severity,
       (array_agg(first ORDER BY chain, first, first_insertion))[1] AS first,
       (array_agg(last ORDER BY chain, last, last_insertion))[1] AS last,
       array_agg(DISTINCT chain ORDER BY chain) AS chains,
       (array_agg(first_insertion ORDER BY chain, first, first_insertion))[1] AS first_insertion,
       (array_agg(last_insertion ORDER BY chain, last, last_insertion))[1] AS last_insertion
FROM unnest(CAST(:entries AS integer[])) AS page (id)
-- OFFSET 0 keeps the planner from starting with all of the protein's entries.
CROSS JOIN LATERAL (SELECT * FROM protein_findings WHERE entry_id = page.id OFFSET 0) AS page_findings
WHERE protein = :protein AND coalesce(:kind, kind) = ANY (array_append(related_kinds, kind))
GROUP BY 1, 2, 3, 4, 5
ORDER BY 1, 2, 3, 4, 5
