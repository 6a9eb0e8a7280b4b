-- Those of the jobs $1 whose start (or, if $2, whose end) has been stored for less than $3 seconds.
SELECT id FROM jobs
WHERE id = ANY ($1) AND (seconds_held(staged) < $3 OR $2 AND state = 'running')
