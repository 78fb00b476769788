-- Record :cause as the latest failure of job :id, unless another worker has finished the job.
INSERT INTO job_failures (job_id, cause)
SELECT id, :cause FROM procrastinate_jobs WHERE id = :id FOR KEY SHARE
ON CONFLICT (job_id) DO UPDATE SET cause = excluded.cause, failed_at = now()
