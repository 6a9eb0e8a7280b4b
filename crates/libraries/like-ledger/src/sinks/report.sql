SELECT sinks.ours, sinks.problem, sinks.resend_after IS NOT NULL AS resending,
       coalesce(fresh.pending, 0) + held.pending AS pending,
       greatest((extract(epoch FROM now() - least(fresh.since, held.since)) * 1000)::bigint, 0) AS lag_ms,
       held.missing, held.unwritable, held.missing_example, held.unwritable_example,
       (SELECT stopped FROM column_sweeps WHERE sink = sinks.id AND sinks.ours) AS sweep_stopped
FROM unnest($1::integer[], $2::text[], $3::text[]) WITH ORDINALITY AS spec (action, target, key_column, n)
LEFT JOIN sinks USING (action, target, key_column),
LATERAL (SELECT sum(size) AS pending, min(at) AS since FROM marks WHERE sink = sinks.id) AS fresh,
LATERAL (
    SELECT count(*) FILTER (WHERE reason = 'waiting') AS pending,
           min(since) FILTER (WHERE reason = 'waiting') AS since,
           count(*) FILTER (WHERE reason = 'missing') AS missing,
           count(*) FILTER (WHERE reason = 'unwritable') AS unwritable,
           min(item) FILTER (WHERE reason = 'missing') AS missing_example,
           min(item || ': ' || detail) FILTER (WHERE reason = 'unwritable') AS unwritable_example
    FROM held_marks WHERE sink = sinks.id
) AS held
ORDER BY spec.n
