-- The entries whose sequence clusters have changed since their chains were last compared.
SELECT entry_id FROM traces
WHERE sequence IN (
    SELECT sequence FROM changed_sequences
    UNION
    SELECT id FROM sequences
    WHERE protein IN (
        SELECT protein FROM stale_proteins
        UNION
        SELECT protein FROM sequences JOIN changed_sequences ON sequence = id
    )
)
