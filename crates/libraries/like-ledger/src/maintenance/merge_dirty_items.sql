-- Turns the oldest $2 batches of sink $1 into deferred items, which have one row for each item.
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
