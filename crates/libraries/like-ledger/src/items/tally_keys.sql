-- Up to $4 live keys of action $1 and item $2, after the key $3 with the expiry $5.
SELECT string_agg(expires || E'\n' || key, E'\n')
FROM (
    SELECT expires, key FROM tally_keys
    WHERE action = $1 AND item = $2 AND (expires, key) > (coalesce($5::bigint, tally_horizon()), $3)
    ORDER BY expires, key
    LIMIT $4
) AS page
