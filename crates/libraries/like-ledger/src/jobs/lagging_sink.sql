-- The index of a sink ($2 actions, $3 targets) that has a dirty item from before job $1's stage began.
SELECT spec.n
FROM unnest($2::integer[], $3::text[]) WITH ORDINALITY AS spec (action, target, n)
JOIN sinks USING (action, target), (SELECT staged FROM jobs WHERE id = $1) AS job
WHERE sinks.ours AND (
    EXISTS (SELECT FROM marks WHERE sink = sinks.id AND at <= job.staged)
    OR EXISTS (
        SELECT FROM held_marks WHERE sink = sinks.id AND reason = 'waiting' AND since <= job.staged
    )
)
LIMIT 1
