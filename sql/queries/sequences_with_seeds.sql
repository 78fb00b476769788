-- The representatives, or the other sequences if not :is_representative, that contain any of
-- :seeds. Seeds are looked up one at a time: a single index scan would test every seed on every
-- matching row.
SELECT DISTINCT ON (id) id, letters, protein, is_local
FROM unnest(CAST(:seeds AS integer[])) AS seed, LATERAL (
    SELECT * FROM sequences WHERE :is_representative AND id = protein AND seeds @> ARRAY[seed]
    UNION ALL
    SELECT * FROM sequences WHERE NOT :is_representative AND id <> protein AND seeds @> ARRAY[seed]
    OFFSET 0
) AS matches
