-- The statements that drop the indexes of edges, and those that build them again.
SELECT string_agg(coalesce(
           'ALTER TABLE edges DROP CONSTRAINT ' || key.conname,
           'DROP INDEX ' || indexrelid::regclass
       ), ';'),
       string_agg(coalesce(
           'ALTER TABLE edges ADD ' || pg_get_constraintdef(key.oid),
           pg_get_indexdef(indexrelid)
       ), ';')
FROM pg_index LEFT JOIN pg_constraint AS key ON key.conindid = indexrelid
WHERE indrelid = 'edges'::regclass
