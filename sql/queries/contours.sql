-- The shipped contours (:name, :description) and the stored ones, each with the number of entries
-- that it evaluated.
SELECT name, in_use,
       (SELECT count(*) FROM stereochemistry_summaries WHERE contours = name) AS entries, description
FROM (
    SELECT CAST(:name AS text), NOT EXISTS (SELECT FROM contours WHERE in_use AND name <> :name),
           CAST(:description AS text), 0
    UNION ALL
    SELECT name, in_use, description, id FROM contours WHERE name <> :name
) AS all_contours (name, in_use, description, id)
ORDER BY id
