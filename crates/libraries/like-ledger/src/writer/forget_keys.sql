-- Deletes one key of each tally: $1 actions, $2 items, $3 keys, $4 their expiries in microseconds.
DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS gone (action, item, key, at),
    LATERAL (
        SELECT ctid FROM tally_keys
        WHERE (action, item, expires, key) = (gone.action, gone.item, gone.at / 1000, gone.key)
        OFFSET 0
    ) AS found
))
