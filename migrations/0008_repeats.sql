-- A write whose own time is still ahead when it arrives outranks the plain writes that follow it, so
-- its time alone cannot stop a retry from undoing them. The ledger therefore remembers that write.

-- The time of the edge's last such write, in microseconds since 1970, negated if it turned the edge off.
ALTER TABLE touches ADD dated_ahead bigint;

-- As last_times, and also each edge's dated_ahead or 0. An edge that is kept aside for a suspended
-- user has its time too.
CREATE FUNCTION last_writes(
    partition_id integer, action_ids integer[], item_lines bytea, user_lines bytea
) RETURNS TABLE (at_epoch bigint, at_position bigint, times bigint[], signed_times bigint[])
LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_memoize = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '3s'
AS $$
BEGIN
    RETURN QUERY
    SELECT epoch, position, coalesce(written.times, '{}'), coalesce(written.signed_times, '{}')
    FROM partitions, (
        SELECT array_agg(
                   coalesce((extract(epoch FROM greatest(edge.at, kept.at, touch.at)) * 1000000)::bigint, -1)
                   ORDER BY asked.n
               ) AS times,
               array_agg(coalesce(touch.dated_ahead, 0) ORDER BY asked.n) AS signed_times
        FROM unnest(
            action_ids,
            string_to_array(convert_from(item_lines, 'UTF8'), E'\n'),
            string_to_array(convert_from(user_lines, 'UTF8'), E'\n')
        ) WITH ORDINALITY AS asked (action, item, user_id, n)
        LEFT JOIN LATERAL (
            SELECT at FROM edges
            WHERE (action, item, user_id) = (asked.action, asked.item, asked.user_id) LIMIT 1
        ) AS edge ON true
        LEFT JOIN LATERAL (
            SELECT at FROM suspended_edges
            WHERE (action, item, user_id) = (asked.action, asked.item, asked.user_id)
              AND (SELECT EXISTS (SELECT FROM bars))
            LIMIT 1
        ) AS kept ON true
        LEFT JOIN LATERAL (
            SELECT at, dated_ahead FROM touches
            WHERE (action, item, user_id) = (asked.action, asked.item, asked.user_id) LIMIT 1
        ) AS touch ON true
    ) AS written
    WHERE id = partition_id;
END
$$;
