-- Gives up the columns that no consumer has. If one is configured again, its owner is decided again.
UPDATE sinks SET ours = NULL, resend_after = NULL, problem = NULL
WHERE id IN (
    SELECT id FROM sinks
    WHERE ours AND target <> '' AND NOT EXISTS (SELECT FROM consumers WHERE sinks.id = ANY (consumers.sinks))
    FOR NO KEY UPDATE SKIP LOCKED
)
RETURNING target
