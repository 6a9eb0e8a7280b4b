-- The ownership of count columns, their sweep, and the expiry of counts at zero.

-- A column with another key is another column. The key is '' for the .count events, and for a
-- column that was registered before keys were recorded.
ALTER TABLE sinks
    ADD COLUMN key_column text NOT NULL DEFAULT '',
    DROP CONSTRAINT sinks_action_target_key,
    ADD UNIQUE (action, target, key_column);

CREATE INDEX held_marks_missing ON held_marks (sink, since) WHERE reason = 'missing';

-- The counter-consumers that run or ran lately. A column stays ours while one of them has it.
CREATE TABLE consumers (
    id      uuid PRIMARY KEY,
    sinks   integer[] NOT NULL,
    since   timestamptz NOT NULL DEFAULT now(),  -- the start of its unbroken run of heartbeats
    seen    timestamptz NOT NULL DEFAULT now(),
    stopped boolean NOT NULL DEFAULT false
);
-- The consumers that run during this migration send no heartbeat, so one row stands for them.
INSERT INTO consumers (id, sinks) SELECT gen_random_uuid(), array_agg(id) FROM sinks HAVING count(*) > 0;

-- How far the current pass of each column's sweep has come.
CREATE TABLE column_sweeps (
    sink      integer PRIMARY KEY,
    after_key text,             -- NULL between passes
    non_zero  bigint NOT NULL,  -- rows so far that hold a count
    falling   bigint NOT NULL,  -- those of them that are above the ledger's count
    stopped   text              -- why the last pass corrected nothing
);

-- One row. A count that is zero, and has not changed since these positions, is deleted once they
-- are old enough.
CREATE TABLE zero_count_expiry (
    noted      timestamptz NOT NULL DEFAULT now(),
    positions  bigint[] NOT NULL DEFAULT '{}',  -- of each partition, at that time
    next_block bigint NOT NULL DEFAULT 0        -- of the table counts
);
INSERT INTO zero_count_expiry DEFAULT VALUES;
