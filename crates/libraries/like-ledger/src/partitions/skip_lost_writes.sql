-- Moves partition $1 to the epoch $2 and the position $3.
WITH skipped AS (
    UPDATE partitions SET (epoch, position, open, token) = ($2, $3, false, NULL)
    WHERE id = $1 AND (epoch, position) < ($2, $3)
    RETURNING id
), failed AS (
    -- A job that this ledger has as running may have ended long ago, and must not undo what came
    -- after it. An erasure of users goes on, since those users are gone either way.
    UPDATE jobs SET state = 'failed', ids = '', left_out = NULL, staged = now(),
        problem = 'the ledger has lost writes, so this job may have ended already; start it again if it is still wanted'
    WHERE state = 'running' AND job_type <> 'erase_users' AND EXISTS (SELECT FROM skipped)
    RETURNING id
)
DELETE FROM imports WHERE id IN (SELECT id FROM failed)
