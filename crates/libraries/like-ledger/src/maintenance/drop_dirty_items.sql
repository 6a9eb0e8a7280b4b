-- For each column that the service no longer owns, deletes up to $1 batches and $1 deferred items.
WITH released AS (
    SELECT id FROM sinks WHERE ours IS NOT TRUE
), unmarked AS (
    DELETE FROM marks WHERE ctid = ANY (ARRAY(
        SELECT found.ctid FROM released, LATERAL (
            SELECT ctid FROM marks WHERE sink = released.id LIMIT $1 FOR UPDATE SKIP LOCKED
        ) AS found
    ))
)
DELETE FROM held_marks WHERE ctid = ANY (ARRAY(
    SELECT found.ctid FROM released, LATERAL (
        SELECT ctid FROM held_marks WHERE sink = released.id LIMIT $1 FOR UPDATE SKIP LOCKED
    ) AS found
))
