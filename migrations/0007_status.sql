-- Replica identities, and the progress of background tasks.

-- A publication FOR ALL TABLES, as change data capture creates, refuses updates and deletes in any
-- table that has neither a primary key nor a replica identity.
ALTER TABLE tally_keys REPLICA IDENTITY FULL;
ALTER TABLE jobs_lease REPLICA IDENTITY FULL;
ALTER TABLE bars_version REPLICA IDENTITY FULL;
ALTER TABLE zero_count_expiry REPLICA IDENTITY FULL;

-- Each process's last report of its background tasks. The arrays have an element for each task.
CREATE TABLE task_reports (
    process        uuid PRIMARY KEY,
    program        text NOT NULL,
    reported_at    timestamptz NOT NULL DEFAULT now(),
    names          text[] NOT NULL,
    waiting        float8[] NOT NULL,  -- seconds for which its work has waited without progress
    since_progress float8[] NOT NULL,  -- seconds since it last got work done, or NULL
    errors         text[] NOT NULL     -- its last error, or NULL
) WITH (fillfactor = 50);
