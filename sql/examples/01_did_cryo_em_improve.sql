-- Did cryo-EM models get better after 2017? A ratio whose interval stays under 1 says yes.
SELECT band, entries_before, entries_after, pct_before, pct_after,
       ratio, ratio_low, ratio_high, reference
FROM era_comparison
WHERE method = 'ELECTRON MICROSCOPY' AND cutoff = 10;
