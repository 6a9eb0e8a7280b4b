SELECT id, epoch, open, token, position, applied, gap_run,
       (extract(epoch FROM clock_timestamp()) * 1000000)::bigint AS clock
FROM partitions
ORDER BY id
FOR NO KEY UPDATE
