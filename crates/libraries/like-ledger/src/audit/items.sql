-- The first $3 items of action $1 after $2 that have a count or an edge.
-- The recursion steps from item to item, so a large set costs one lookup.
WITH RECURSIVE with_edges AS (
    (SELECT item FROM edges WHERE action = $1 AND item > $2 ORDER BY item LIMIT 1)
    UNION ALL
    SELECT later.item FROM with_edges, LATERAL (
        SELECT item FROM edges WHERE action = $1 AND item > with_edges.item ORDER BY item LIMIT 1
    ) AS later
)
(SELECT item FROM with_edges LIMIT $3)
UNION
(SELECT item FROM counts WHERE action = $1 AND item > $2 ORDER BY item LIMIT $3)
ORDER BY item
LIMIT $3
