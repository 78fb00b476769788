-- How does one model's predicted quality change from water to the middle of the bilayer?
SELECT 5 * floor(depth / 5) AS depth_from, count(*) AS residues, avg(qmeanbrane) AS qmeanbrane
FROM residue_scores
WHERE entry = 'membrane_model' AND qmeanbrane IS NOT NULL
GROUP BY depth_from
ORDER BY depth_from;
