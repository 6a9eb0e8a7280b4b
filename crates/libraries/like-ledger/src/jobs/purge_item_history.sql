-- Drops up to $3 each of the touches and the tally keys of the items $1, of the kind $2.
-- Returns whether there may be more.
WITH named AS (
    SELECT actions.id AS action, item
    FROM actions, unnest($1::text[]) AS item
    WHERE split_part(name, '.', 1) = $2
), untouched AS (
    DELETE FROM touches WHERE ctid = ANY (ARRAY(
        SELECT found.ctid FROM named, LATERAL (
            SELECT ctid FROM touches WHERE (action, item) = (named.action, named.item)
            FOR UPDATE SKIP LOCKED
        ) AS found
        LIMIT $3
    ))
    RETURNING 1
), forgotten AS (
    DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
        SELECT found.ctid FROM named, LATERAL (
            SELECT ctid FROM tally_keys WHERE (action, item) = (named.action, named.item)
            FOR UPDATE SKIP LOCKED
        ) AS found
        LIMIT $3
    ))
    RETURNING 1
)
SELECT $3 IN ((SELECT count(*) FROM untouched), (SELECT count(*) FROM forgotten))
