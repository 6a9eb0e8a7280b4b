-- Whether table $1 can be written here at all, and whether an index starts with its column $2.
-- A view has no index of its own.
SELECT NOT current_setting('transaction_read_only')::boolean,
       relkind NOT IN ('r', 'p') OR EXISTS (
           SELECT FROM pg_index
           JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
           WHERE indrelid = pg_class.oid AND indisvalid AND '"' || replace(attname, '"', '""') || '"' = $2
       )
FROM pg_class
WHERE oid = to_regclass($1)
