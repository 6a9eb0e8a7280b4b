-- Defers items of sink $1. A locked row is retried soon, and the others at growing intervals.
INSERT INTO held_marks AS held (sink, item, reason, detail, due)
SELECT $1, *, now() + interval '200 ms' FROM unnest($2::text[], $3::text[], $4::text[])
ON CONFLICT (sink, item) DO UPDATE SET
    reason = excluded.reason,
    detail = excluded.detail,
    since = CASE WHEN held.reason = excluded.reason THEN held.since ELSE now() END,
    due = CASE
        WHEN held.reason <> excluded.reason OR held.reason = 'waiting' THEN excluded.due
        ELSE excluded.due + least((now() - held.since) / 4, interval '1 minute')
    END
