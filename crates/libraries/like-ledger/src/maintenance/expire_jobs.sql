DELETE FROM jobs WHERE id = ANY (ARRAY(
    SELECT id FROM jobs WHERE state <> 'running' AND staged < now() - interval '30 days' LIMIT $1
))
