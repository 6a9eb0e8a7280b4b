WITH first AS (
    SELECT number, tried FROM import_pages WHERE import = $1 ORDER BY number LIMIT 1 FOR UPDATE
)
UPDATE import_pages SET tried = true
FROM first
WHERE import = $1 AND import_pages.number = first.number
RETURNING first.number, first.tried, rows
