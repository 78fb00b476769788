-- The protein position of end_index, an end of the residues first_index to last_index of a chain.
-- It is for an unaligned end, as is common out of register: the end takes the offset of the
-- aligned segment that is nearest to the range, and among those to the end itself.
CREATE OR REPLACE FUNCTION map_finding_end(
    protein_id text, starts integer[], offsets integer[],
    first_index integer, last_index integer, end_index integer
) RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT greatest(1, least(
        end_index + shift,
        (SELECT length(replace(replace(letters, '/', ''), 'X', '')) FROM sequences WHERE id = protein_id)
    ))
    FROM unnest(starts, starts[2:], offsets) AS segment (start, stop, shift)
    WHERE shift IS NOT NULL
    -- A distance is 0 for an overlap. At equal distances, the 0.5 selects the earlier segment.
    ORDER BY greatest(start - last_index, first_index - stop + 0.5, 0),
             greatest(start - end_index, end_index - stop + 0.5, 0)
    LIMIT 1
$$;
