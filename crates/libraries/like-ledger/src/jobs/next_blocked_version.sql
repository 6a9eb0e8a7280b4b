WITH before AS (SELECT version FROM bars_version FOR UPDATE)
UPDATE bars_version AS after
SET version = greatest(before.version + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)
FROM before
RETURNING before.version, after.version
