-- A join clause that restricts block_entries to the members of :dataset, by the rule of
-- dataset_entries. A join with that view would read every entry and its summary a second time.
JOIN (
    SELECT listed, method AS required_method, deposited AS dates, resolution AS resolutions
    FROM datasets WHERE name = :dataset
) AS rule ON CASE
    WHEN scope = 'obsolete' THEN false
    WHEN required_method IS NOT NULL AND method IS DISTINCT FROM required_method THEN false
    WHEN (dates IS NULL OR dates @> deposited) IS NOT true THEN false
    WHEN (resolutions IS NULL OR resolutions @> resolution) IS NOT true THEN false
    WHEN listed THEN entry IN (
        SELECT entry FROM dataset_lists JOIN datasets ON id = dataset_id WHERE name = :dataset
    )
    ELSE scope = 'pdb'
END
