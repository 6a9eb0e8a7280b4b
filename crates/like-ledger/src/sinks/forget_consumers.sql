-- Consumer $1 forgets those that have been silent for 30 s, which is time enough for a restart. It
-- must have been heard all that time itself, or else the silence may be an outage of Postgres. If it
-- is just starting ($2), it also forgets those that were stopped before it.
DELETE FROM consumers WHERE id IN (
    SELECT id FROM consumers
    WHERE ($2 AND stopped)
       OR (seen < now() - interval '30 s' AND (SELECT since FROM consumers WHERE id = $1) < now() - interval '30 s')
    FOR UPDATE SKIP LOCKED
)
