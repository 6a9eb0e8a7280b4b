-- The next $3 items after action $1 and item $2: a row for each action, with an item on each line.
-- There is always at least one row, and every row has each partition's epoch and position.
SELECT partition.epochs, partition.positions,
       (SELECT name FROM actions WHERE id = page.action), page.items
FROM (
    SELECT array_agg(epoch ORDER BY id) AS epochs, array_agg(position ORDER BY id) AS positions
    FROM partitions
) AS partition
LEFT JOIN (
    SELECT action, string_agg(item, E'\n') AS items
    FROM (
        SELECT action, item FROM counts WHERE (action, item) > ($1, $2) ORDER BY action, item LIMIT $3
    ) AS next
    GROUP BY action
) AS page ON true
ORDER BY page.action
