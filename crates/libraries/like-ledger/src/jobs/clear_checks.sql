-- Deletes the checks $1 that still have $2 additions, except those in $3 and those after $4.
-- A locked check is skipped, since it is being added to. The checks were read in the incarnation $5.
DELETE FROM cap_checks WHERE id = ANY (ARRAY(
    SELECT due.id
    FROM unnest($1::bigint[], $2::bigint[]) AS seen (id, added),
    LATERAL (
        SELECT id FROM cap_checks WHERE id = seen.id AND added = seen.added FOR UPDATE SKIP LOCKED
    ) AS due
    WHERE seen.id <> ALL ($3::bigint[]) AND seen.id < coalesce($4::bigint, seen.id + 1)
      AND incarnation() = $5::bigint
))
