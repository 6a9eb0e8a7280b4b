-- Ends our own sessions whose client went silent in the middle of a statement, with the ledger or a
-- sink locked. No timeout of Postgres before 17 does: such a session is not idle, and it cannot be
-- cancelled while it waits for the rest of a COPY or for room to send.
SELECT pg_terminate_backend(pid)
FROM pg_stat_activity AS session
WHERE usename = session_user AND datname = current_database()
  AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
  AND query_start < now() - interval '10 s'
  AND EXISTS (
      SELECT FROM pg_locks
      WHERE pid = session.pid AND granted AND mode IN ('RowShareLock', 'RowExclusiveLock')
        AND relation IN ('partitions'::regclass, 'marks'::regclass)
  )
