-- What tallies that are no longer configured remember of the users $1, whose kind is $2. Those that
-- are, $3, have forgotten them through the write path.
DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT found.ctid
    FROM actions, LATERAL (
        SELECT ctid FROM tally_keys
        WHERE action = actions.id
          AND (key = ANY ($1) OR item = ANY ($1) AND split_part(actions.name, '.', 1) = $2)
        OFFSET 0
    ) AS found
    WHERE actions.id <> ALL ($3)
))
