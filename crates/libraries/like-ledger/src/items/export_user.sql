-- While a user is being suspended or restored, an edge may be in both tables.
SELECT DISTINCT ON (item) item, user_id, (extract(epoch FROM at) * 1000000)::bigint, suspended
FROM (
    SELECT item, user_id, at, false AS suspended FROM timeline
    WHERE action = $1 AND user_id = $2
    UNION ALL
    SELECT item, user_id, at, true FROM suspended_edges
    WHERE action = $1 AND user_id = $2 AND at > '-infinity'
) AS held
ORDER BY item, suspended
