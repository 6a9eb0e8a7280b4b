-- For sink $1 and each of the items $2: its count and version, whether the count has yet to be
-- sent, and why the item's row refused it.
SELECT coalesce(stored.count, 0) AS count, coalesce(stored.version, 0) AS version,
       key.item IN (SELECT string_to_table(items, E'\n') FROM marks WHERE sink = $1)
           OR (held.reason <> 'unwritable' AND held.due IS NOT NULL)
           OR (stored.item > sinks.resend_after) IS TRUE AS pending,
       held.detail AS refusal
FROM unnest($2::text[]) WITH ORDINALITY AS key (item, n)
JOIN sinks ON sinks.id = $1
LEFT JOIN LATERAL (
    SELECT item, count, version FROM counts WHERE action = sinks.action AND item = key.item LIMIT 1
) AS stored ON true
LEFT JOIN LATERAL (
    SELECT reason, due, detail FROM held_marks
    WHERE sink = $1 AND item BETWEEN key.item AND key.item
    ORDER BY item
    LIMIT 1
) AS held ON true
ORDER BY key.n
