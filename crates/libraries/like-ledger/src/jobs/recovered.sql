-- Ends the recovery. If a job is running, nobody may take the lease for $1 seconds, unless $1 is NULL.
UPDATE jobs_lease SET recovered = incarnation(), holder = '', until = CASE
    WHEN $1::float8 IS NULL THEN until
    WHEN EXISTS (SELECT FROM jobs WHERE state = 'running') THEN clock_timestamp() + $1 * interval '1 s'
    ELSE '-infinity'
END
