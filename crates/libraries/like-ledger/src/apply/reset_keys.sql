-- Drops every key of the actions $1 and items $2. They are few: the job has dropped the rest in pages.
DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($1::integer[], $2::text[]) AS gone (action, item),
    LATERAL (
        SELECT ctid FROM tally_keys WHERE (action, item) = (gone.action, gone.item) OFFSET 0
    ) AS found
))
