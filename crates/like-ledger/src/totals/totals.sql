-- For user $1 and each of the actions $2: the total, and whether a row keeps it. If none does, the
-- edges are counted up to $3.
SELECT coalesce(kept.total, (
           SELECT count(*) FROM (
               SELECT FROM timeline WHERE user_id = $1 AND action = key.action ORDER BY at LIMIT $3
           ) AS edge
       )),
       kept.total IS NOT NULL
FROM unnest($2::integer[]) WITH ORDINALITY AS key (action, n)
LEFT JOIN LATERAL (
    SELECT base + delta AS total FROM totals WHERE (user_id, action) = ($1, key.action) LIMIT 1
) AS kept ON true
ORDER BY key.n
