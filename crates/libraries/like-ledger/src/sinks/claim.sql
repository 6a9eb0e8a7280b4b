-- $1 sink; $2 the most batches to take; $3 the most deferred items, and the most items of a resend.
-- Returns the items one on each line, the counts stored with them, each partition's epoch, whether
-- there are more, and whether the sink has any deferred item.
WITH taken AS (
    DELETE FROM marks
    WHERE sink = $1 AND id = ANY (ARRAY(SELECT id FROM marks WHERE sink = $1 ORDER BY id LIMIT $2))
    RETURNING items, counts
), due AS (
    SELECT item FROM held_marks WHERE sink = $1 AND due <= now() ORDER BY due LIMIT $3
), resend AS (
    SELECT action, resend_after FROM sinks WHERE id = $1 AND resend_after IS NOT NULL FOR NO KEY UPDATE
), resent AS (
    SELECT page.item FROM resend, LATERAL (
        SELECT item FROM counts
        WHERE action = resend.action AND item > resend.resend_after
        ORDER BY item
        LIMIT $3
    ) AS page
), moved AS (
    UPDATE sinks SET resend_after = (SELECT max(item) FROM resent HAVING count(*) = $3)
    WHERE id = $1 AND EXISTS (SELECT FROM resend)
)
SELECT concat_ws(E'\n',
           (SELECT string_agg(items, E'\n') FROM taken),
           (SELECT string_agg(item, E'\n') FROM due),
           (SELECT string_agg(item, E'\n') FROM resent)),
       (SELECT coalesce(string_agg(counts, ''), '') FROM taken),
       ARRAY(SELECT epoch FROM partitions ORDER BY id),
       (SELECT count(*) FROM taken) = $2 OR $3 IN ((SELECT count(*) FROM due), (SELECT count(*) FROM resent)),
       EXISTS (SELECT FROM held_marks WHERE sink = $1)
