-- Forgets items without a row, of sink $1 or else of every sink: those that have been tried for an
-- hour, and all but the newest $2. At most $3 of each sort go at a time.
DELETE FROM held_marks WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM held_marks WHERE ctid = ANY (ARRAY(
        SELECT found.ctid FROM sinks, LATERAL (
            (SELECT ctid FROM held_marks
             WHERE sink = sinks.id AND reason = 'missing' AND since < now() - interval '1 hour'
             ORDER BY since LIMIT $3)
            UNION ALL
            (SELECT ctid FROM held_marks
             WHERE sink = sinks.id AND reason = 'missing'
             ORDER BY since DESC OFFSET $2 LIMIT $3)
        ) AS found
        WHERE sinks.id = coalesce($1, sinks.id)
    ))
    FOR UPDATE SKIP LOCKED
))
