-- $1 spans; $2 the earliest start that each keeps, in minutes from now; $3 how many rows at most.
DELETE FROM buckets WHERE ctid = ANY (ARRAY(
    SELECT old.ctid
    FROM actions, unnest($1::integer[], $2::integer[]) AS kept (span, horizon), LATERAL (
        SELECT ctid FROM buckets
        WHERE (action, span) = (actions.id, kept.span) AND count > 0
          AND start < floor(date_part('epoch', now()) / 60)::integer + kept.horizon
        ORDER BY start
        LIMIT $3
        FOR UPDATE SKIP LOCKED
    ) AS old
    WHERE actions.ranked
    LIMIT $3
))
