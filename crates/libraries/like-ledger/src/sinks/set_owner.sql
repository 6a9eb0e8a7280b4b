-- Sets whether sink $1 is ours to $3, if that is still $2. A column that becomes ours starts its
-- sweep afresh, and is no longer written by any other key.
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
