-- $1 actions, $2 items.
WITH stored AS (
    SELECT key.*, (SELECT count FROM counts WHERE (action, item) = (key.action, key.item)) AS count
    FROM unnest($1::integer[], $2::text[]) AS key (action, item)
    WHERE key.action IN (SELECT id FROM actions WHERE ranked)
), emptied AS (
    DELETE FROM buckets WHERE ctid = ANY (ARRAY(
        SELECT (
            SELECT ctid FROM buckets
            WHERE (item, action, span, start) = (stored.item, stored.action, 0, 0)
        )
        FROM stored
        WHERE stored.count = 0
    ))
)
INSERT INTO buckets (action, item, span, start, count)
SELECT action, item, 0, 0, count FROM stored WHERE count > 0
ON CONFLICT (item, action, span, start) DO UPDATE SET count = excluded.count
