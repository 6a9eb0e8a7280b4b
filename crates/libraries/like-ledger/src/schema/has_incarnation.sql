-- Returns no row during a restore from a dump, which creates the indexes last.
SELECT to_regproc('incarnation') IS NOT NULL
FROM partitions, pg_index WHERE indrelid = 'partitions'::regclass LIMIT 1
