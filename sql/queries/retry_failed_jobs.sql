-- Schedule every failed job now, and reset its attempts. Procrastinate's retry keeps the attempt
-- count, and rejects a job that is already waiting for a retry.
WITH cleared AS (DELETE FROM job_failures RETURNING job_id)
UPDATE procrastinate_jobs SET status = 'todo', scheduled_at = NULL, attempts = 0
WHERE status = 'failed' OR status = 'todo' AND id IN (SELECT job_id FROM cleared)
