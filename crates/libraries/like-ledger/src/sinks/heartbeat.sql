-- Records that consumer $1 runs with these sinks (actions $2, targets $3, keys $4), or with $5 that
-- it has stopped.
INSERT INTO consumers AS known (id, stopped, sinks)
SELECT $1, $5, ARRAY(
    SELECT id FROM sinks
    JOIN unnest($2::integer[], $3::text[], $4::text[]) AS own (action, target, key_column)
    USING (action, target, key_column)
)
ON CONFLICT (id) DO UPDATE SET
    sinks = excluded.sinks,
    stopped = excluded.stopped,
    seen = now(),
    since = CASE WHEN known.seen < now() - interval '10 s' THEN now() ELSE known.since END
