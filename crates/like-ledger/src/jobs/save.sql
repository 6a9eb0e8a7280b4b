-- $1 id, $2 its stage before the step; then its stage, state, new changes, problem and reach, and
-- the seconds until its next step; $9 its ids, $10 the items that it leaves out, $11 the heads
-- that it waits for.
UPDATE jobs SET
    stage = $3, state = $4, changed = changed + $5, problem = $6, reached = $7, awaited = $11,
    due = now() + $8 * interval '1 s',
    staged = CASE WHEN (stage, state) = ($3, $4) THEN staged ELSE now() END,
    ids = CASE WHEN $4 = 'running' THEN array_to_string($9::text[], E'\n') ELSE '' END,
    left_out = CASE WHEN $4 = 'running' THEN $10::bytea END
WHERE (id, stage, state) = ($1, $2, 'running')
