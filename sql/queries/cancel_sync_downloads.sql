-- Delete the downloads of :entries that a sync queued and that are not running. A download that a
-- user queued is kept, because it may have options such as --name.
DELETE FROM procrastinate_jobs
WHERE args->>'modified' IS NOT NULL AND status <> 'doing' AND lock = ANY(:entries)
