-- $1 items, $2 their kind.
DELETE FROM touches WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM actions, unnest($1::text[]) AS named,
    LATERAL (SELECT ctid FROM touches WHERE (action, item) = (actions.id, named) OFFSET 0) AS found
    WHERE split_part(actions.name, '.', 1) = $2
))
