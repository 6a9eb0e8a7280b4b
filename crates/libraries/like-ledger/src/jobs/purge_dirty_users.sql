-- Removes the users $1 from the dirty items of their kind $2. A sink without a consumer would keep
-- them forever. An item that has gained an edge in the meantime stays dirty.
WITH named AS (
    SELECT sinks.id AS sink, ARRAY(
        SELECT user_id FROM unnest($1::text[]) AS user_id
        WHERE NOT EXISTS (SELECT FROM counts WHERE (action, item) = (sinks.action, user_id) AND count > 0)
    ) AS users
    FROM sinks JOIN actions ON actions.id = sinks.action
    WHERE split_part(name, '.', 1) = $2
), taken AS (
    DELETE FROM marks USING named
    WHERE marks.sink = named.sink AND string_to_array(items, E'\n') && users
    RETURNING marks.sink, at, items, users
)
INSERT INTO marks (sink, at, size, items)
SELECT sink, at, rest.size, rest.items
FROM taken, LATERAL (
    SELECT count(*) AS size, string_agg(item, E'\n') AS items
    FROM string_to_table(taken.items, E'\n') AS item WHERE item <> ALL (users)
) AS rest
WHERE rest.size > 0
