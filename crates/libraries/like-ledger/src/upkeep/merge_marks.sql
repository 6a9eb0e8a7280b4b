-- $1 the sink, $2 how many of its marks.
WITH taken AS (
    DELETE FROM marks
    WHERE sink = $1 AND id = ANY (ARRAY(SELECT id FROM marks WHERE sink = $1 ORDER BY id LIMIT $2))
    RETURNING at, items
)
INSERT INTO held_marks AS held (sink, item, reason, since, due)
SELECT $1, item, 'waiting', min(at), min(at)
FROM taken, string_to_table(items, E'\n') AS item
GROUP BY item
ON CONFLICT (sink, item) DO UPDATE SET reason = 'waiting', since = excluded.since, due = excluded.due
WHERE held.reason <> 'waiting'
