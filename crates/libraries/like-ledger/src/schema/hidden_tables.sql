-- Returns a row if this role's search path has the schema $1, which may not exist yet, before another
-- schema. The row lists the tables and views in the later schemas that have one of the names $2.
WITH path AS (
    SELECT n, CASE name WHEN '$user' THEN current_user::text ELSE name END AS name
    FROM string_to_table(current_setting('search_path'), ',') WITH ORDINALITY AS entry (text, n),
         btrim(entry.text, '" ') AS name
)
SELECT current_user::text AS role, coalesce(
           array_agg(format('%I.%I', nspname, relname) ORDER BY relname) FILTER (WHERE relname IS NOT NULL),
           '{}'
       ) AS tables
FROM path AS later
JOIN pg_namespace ON nspname = later.name AND nspname <> $1
LEFT JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = ANY ($2::text[])
                  AND relkind IN ('r', 'p', 'v', 'm', 'f')
WHERE later.n > (SELECT min(n) FROM path WHERE name = $1)
HAVING count(*) > 0
