-- If the scan for zeros is due: the recorded positions, the next block, and the size of counts in blocks.
-- Positions that were recorded for another number of partitions are useless, and are left out.
SELECT CASE WHEN fits THEN positions ELSE '{}' END, next_block,
       pg_relation_size('counts') / current_setting('block_size')::bigint
FROM zero_count_expiry, LATERAL (SELECT cardinality(positions) = count(*) FROM partitions) AS noted (fits)
WHERE zero_count_expiry.noted < now() - interval '7 days' OR NOT fits
FOR UPDATE OF zero_count_expiry SKIP LOCKED
