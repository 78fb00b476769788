CREATE OR REPLACE VIEW hbos_histogram AS
SELECT dataset, round((slot - 1) / 10.0, 1) AS bin, count AS residues,
       count * 10 / residues::double precision AS density, reference, hbos_version
FROM dataset_totals, unnest(histogram) WITH ORDINALITY AS bins (count, slot)
WHERE residues > 0
ORDER BY dataset_id, reference, slot;

COMMENT ON VIEW hbos_histogram IS 'Figure 1 of Chen & He (2018): each dataset''s scores in bins of 0.1.';
COMMENT ON COLUMN hbos_histogram.bin IS
    'The bin''s upper edge, which it includes: the bins above c hold exactly the scores over c.';
COMMENT ON COLUMN hbos_histogram.density IS 'Scaled so that each dataset''s area is 1.';
CALL comment_shared_columns('hbos_histogram');
