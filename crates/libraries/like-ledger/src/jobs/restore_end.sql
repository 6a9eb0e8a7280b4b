-- Records that job $1 ended in the state $2, with $3 changes and the problem $4. If it was an import,
-- its pages have been sent and are deleted.
WITH sent AS (DELETE FROM imports WHERE id = $1)
UPDATE jobs SET state = $2, changed = $3, problem = $4, ids = '', left_out = NULL, staged = now()
WHERE id = $1
