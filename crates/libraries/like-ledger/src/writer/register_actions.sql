-- Adds the missing actions ($1 numbers, $2 names, $3 tally flags), and returns those that have a cap.
-- It checks first, because ON CONFLICT alone would wait for a transaction that is changing the row.
WITH added AS (
    INSERT INTO actions (id, name, tally)
    SELECT * FROM unnest($1::integer[], $2::text[], $3::boolean[]) AS written (id, name, tally)
    WHERE NOT EXISTS (SELECT FROM actions WHERE id = written.id)
    ON CONFLICT DO NOTHING
)
SELECT id FROM actions WHERE id = ANY ($1) AND capped_until > now()
