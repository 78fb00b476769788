-- A cutoff on the 0.1 grid is read from an entry's summary, `above`; any other is counted from its
-- residues. It returns a table so that PostgreSQL inlines it.
CREATE OR REPLACE FUNCTION residues_over(
    threshold double precision, of_entry integer, above integer[]
)
RETURNS TABLE (exceeding bigint)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE
        WHEN threshold BETWEEN 0 AND 25 AND threshold = round(threshold * 10) / 10
            THEN coalesce(above[round(threshold * 10)::integer + 1], 0)
        ELSE (
            SELECT count(*)
            FROM residues AS s
            JOIN chains ON chains.entry_id = s.entry_id AND chains.name = s.chain
            WHERE s.entry_id = of_entry AND is_distinct AND hbos > threshold
        )
    END
$$;
