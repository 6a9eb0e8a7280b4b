-- Both indexes start with the sink. The ORDER BY on the item picks the one that finds it.
DELETE FROM held_marks WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM unnest($2::text[]) AS done (item),
    LATERAL (
        SELECT ctid FROM held_marks
        WHERE sink = $1 AND item BETWEEN done.item AND done.item
        ORDER BY item
        LIMIT 1
    ) AS found
))
