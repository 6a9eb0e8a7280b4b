-- $1 the instance, $2 the lease's length in seconds, $3 the most jobs to return, $4 jobs to skip.
WITH lease AS (
    UPDATE jobs_lease SET holder = $1, until = clock_timestamp() + $2 * interval '1 s'
    WHERE (holder = $1 OR until < now()) AND recovered = incarnation()
      AND EXISTS (SELECT FROM jobs WHERE state = 'running')
    RETURNING holder
)
SELECT *, incarnation(), seconds_held(staged) AS seconds_at_stage FROM jobs AS job
WHERE state = 'running' AND due <= now() AND id <> ALL ($4) AND EXISTS (SELECT FROM lease)
  AND NOT EXISTS (SELECT FROM jobs WHERE state = 'running' AND number = ANY (job.after) OFFSET 0)
ORDER BY due, number
LIMIT $3
