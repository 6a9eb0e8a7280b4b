-- Drops every bucket of the items with actions $1 and ids $2.
DELETE FROM buckets WHERE ctid = ANY (ARRAY(
    SELECT found.ctid FROM unnest($1::integer[], $2::text[]) AS key (action, item), LATERAL (
        SELECT ctid FROM buckets WHERE (item, action) = (key.item, key.action) OFFSET 0
    ) AS found
))
