-- Consumer $1 deletes those that have been silent for 30 s, or stopped for 10 s, which allows for a restart.
-- Its own heartbeats must have arrived all that time, or else the silence may be an outage of Postgres.
-- If it is just starting ($2), it also deletes those that stopped before it.
DELETE FROM consumers WHERE id IN (
    SELECT id FROM consumers
    WHERE ($2 AND stopped)
       OR greatest(seen, (SELECT since FROM consumers WHERE id = $1))
          < now() - CASE WHEN stopped THEN interval '10 s' ELSE interval '30 s' END
    FOR UPDATE SKIP LOCKED
)
