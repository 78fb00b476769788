-- How does my entry rank among PDB entries of its method, within 10% of its resolution?
-- As on the entry page, the percentile counts the peers that are equal or worse.
SELECT entry, pct_over_10, peers, percent(worse, peers) AS pct_worse, tied,
       percent(worse + tied, peers) AS percentile
FROM (
    SELECT target.entry, target.pct_over_10, count(*) AS peers,
           count(*) FILTER (WHERE peer.pct_over_10 > target.pct_over_10) AS worse,
           count(*) FILTER (WHERE peer.pct_over_10 = target.pct_over_10) AS tied
    FROM entry_summary AS target
    JOIN entry_summary AS peer USING (method, reference, hbos_version)
    WHERE target.entry = '1dpx' AND target.scored > 0 AND peer.entry <> target.entry
      AND peer.pdb_id IS NOT NULL AND NOT peer.obsolete AND peer.scored > 0
      AND abs(peer.resolution::numeric - target.resolution::numeric) <= 0.1 * target.resolution::numeric
    GROUP BY target.entry, target.pct_over_10
) AS peer_counts;
