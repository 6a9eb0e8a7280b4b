UPDATE imports SET
    touched = now(),
    waiting = waiting - ($2 + $3 + $4 + $5 + $6),
    added = added + $2,
    removed = removed + $3,
    already_there = already_there + $4,
    superseded = superseded + $5,
    rejected = rejected + $6,
    rejected_lines = (rejected_lines || $7::bigint[])[:100],
    causes = (causes || $8::text[])[:100]
WHERE id = $1
