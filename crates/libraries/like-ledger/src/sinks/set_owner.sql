-- Sets the owner of sink $1 to $3, if it is still $2. When the service takes a column over, its sweep
-- starts again, and the sinks for the same column with another key stop writing it.
WITH changed AS (
    UPDATE sinks SET ours = $3, resend_after = CASE WHEN $3 THEN '' END
    WHERE id = $1 AND ours IS NOT DISTINCT FROM $2
    RETURNING action, target
), restarted AS (
    DELETE FROM column_sweeps WHERE sink = $1
)
UPDATE sinks SET ours = false, resend_after = NULL
FROM changed
WHERE $3 AND sinks.ours AND sinks.id <> $1 AND (sinks.action, sinks.target) = (changed.action, changed.target)
