-- The numbers of waiting jobs, running jobs and workers with a recent heartbeat.
SELECT count(*) FILTER (WHERE status = 'todo') AS waiting,
       count(*) FILTER (WHERE status = 'doing') AS running,
       (SELECT count(*) FROM procrastinate_workers
        WHERE last_heartbeat > now() - interval '1 minute') AS workers
FROM procrastinate_jobs
