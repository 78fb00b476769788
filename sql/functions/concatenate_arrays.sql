CREATE OR REPLACE AGGREGATE concatenate_arrays(anycompatiblearray) (
    SFUNC = array_cat,
    STYPE = anycompatiblearray,
    PARALLEL = SAFE
);
