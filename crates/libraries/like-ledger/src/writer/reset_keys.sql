-- Deletes every key of the actions $1 and items $2. Few are left, since the job has purged most.
DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($1::integer[], $2::text[]) AS gone (action, item),
    LATERAL (
        SELECT ctid FROM tally_keys WHERE (action, item) = (gone.action, gone.item) OFFSET 0
    ) AS found
))
