WITH edge AS (
    SELECT * FROM unnest($1::integer[], $2::text[], $3::text[], $4::bigint[]) AS edge (action, item, user_id, at)
), barred AS (
    -- A failover may have lost the job's own record of the bar, and the outbox brings back only this.
    INSERT INTO bars SELECT DISTINCT user_id FROM edge ON CONFLICT DO NOTHING
)
INSERT INTO suspended_edges (action, item, user_id, at)
SELECT action, item, user_id, timestamptz 'epoch' + at * interval '1 microsecond' FROM edge
ON CONFLICT (action, item, user_id) DO UPDATE SET at = excluded.at
