-- The next pages after page $2 of import $1; with $3, only those that may hold one of these items.
SELECT * FROM import_pages
WHERE (import, number) > ($1, $2)
  AND ($3::text[] IS NULL OR EXISTS (
      SELECT FROM unnest($3) AS item WHERE item BETWEEN first_item AND last_item
  ))
ORDER BY import, number
LIMIT 10
FOR UPDATE
