-- $1 id, $2 its stage before the step, $3 its stage now, $4 state, $5 new changes, $6 problem,
-- $7 checkpoint, $8 the seconds until its next step, $9 the tallies that it leaves out,
-- $10 the heads that it waits for, $11 the incarnation in which the step began.
UPDATE jobs SET
    stage = $3, state = $4, changed = changed + $5, problem = $6, reached = $7, awaited = $10,
    due = now() + $8 * interval '1 s',
    staged = CASE WHEN (stage, state) = ($3, $4) THEN staged ELSE now() END,
    ids = CASE WHEN $4 = 'running' THEN ids ELSE '' END,
    left_out = CASE WHEN $4 = 'running' THEN $9::bytea END
WHERE (id, stage, state, incarnation()) = ($1, $2, 'running', $11)
