-- Which of my models of a membrane protein is best, overall and inside the bilayer?
SELECT entry, e.qmeanbrane AS overall, core.qmeanbrane AS in_core, e.qmeanbrane_model
FROM entry_summary AS e
JOIN entry_regions AS core USING (entry)
WHERE entry LIKE 'membrane\_model%' AND core.region = 'core'
ORDER BY overall DESC;
