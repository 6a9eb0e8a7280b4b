SELECT count(*), count(problem),
       coalesce((array_agg(format('job %s (%s): %s', id, job_type, problem) ORDER BY number)
           FILTER (WHERE problem IS NOT NULL))[:3], '{}')
FROM jobs
WHERE state = 'running'
