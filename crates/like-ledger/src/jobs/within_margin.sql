-- Those of the jobs $1 whose start, or with $2 whose end, the ledger has not held for $3 seconds.
SELECT id FROM jobs
WHERE id = ANY ($1) AND (staged > now() - $3 * interval '1 s' OR $2 AND state = 'running')
