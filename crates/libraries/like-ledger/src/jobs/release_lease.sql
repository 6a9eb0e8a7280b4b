-- $1 the instance, $2 the margin's seconds.
UPDATE jobs_lease SET holder = '', until = least(until, clock_timestamp() + $2 * interval '1 s')
WHERE holder = $1
