-- For each of the actions $1 and items $2, drops the key $3, or with NULL every key.
DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($1::integer[], $2::text[], $3::text[]) AS gone (action, item, key),
    LATERAL (
        SELECT ctid FROM tally_keys
        WHERE (action, item) = (gone.action, gone.item) AND key = coalesce(gone.key, key)
        OFFSET 0
    ) AS found
))
