-- $1 id, $2 type, $3 the API key's name, $4 the kind or NULL for users, $5 ids, $6 its first stage.
INSERT INTO jobs (id, job_type, key_name, kind, stage, ids, after)
VALUES ($1, $2, $3, $4, $6, array_to_string($5::text[], E'\n'), ARRAY(
    SELECT DISTINCT number
    FROM jobs, string_to_table(ids, E'\n') AS named (id)
    WHERE state = 'running' AND kind IS NULL AND $4::text IS NULL AND named.id = ANY ($5)
))
ON CONFLICT (id) DO NOTHING
