-- The triggers of table $1 and its partitions that an update of its quoted column $2 can fire.
SELECT DISTINCT tgname::text
FROM pg_trigger
WHERE (tgrelid = to_regclass($1) OR tgrelid IN (SELECT relid FROM pg_partition_tree(to_regclass($1))))
  AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & 16 <> 0
  AND (tgattr::text = '' OR EXISTS (
      SELECT FROM pg_attribute
      WHERE attrelid = tgrelid AND attnum = ANY (tgattr) AND '"' || replace(attname, '"', '""') || '"' = $2
  ))
ORDER BY 1
