-- The indexes of the items in $2 whose count for action $1 differs from the one in $3.
SELECT coalesce(array_agg(found.n), '{}')
FROM unnest($2::text[], $3::float8[]) WITH ORDINALITY AS found (item, count, n)
WHERE found.count <> coalesce((SELECT count FROM counts WHERE action = $1 AND item = found.item), 0)
