-- Jobs, caps and suspended users.

CREATE TABLE jobs (
    id       uuid PRIMARY KEY,
    number   bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    job_type text NOT NULL,
    state    text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'done', 'failed')),
    key_name text NOT NULL,                       -- of the key that started it
    kind     text,                                -- of the ids, or NULL if they are users
    ids      text NOT NULL,                       -- one on each line; emptied when the job ends
    after    bigint[] NOT NULL,                   -- the earlier jobs about any of the same users
    stage    text NOT NULL,
    staged   timestamptz NOT NULL DEFAULT now(),  -- when it came to this stage, or ended
    reached  bigint[] NOT NULL DEFAULT '{}',      -- how far it has come, as its stage keeps that
    awaited  bigint[] NOT NULL DEFAULT '{}',      -- the heads that it waits for the ledger to reach
    due      timestamptz NOT NULL DEFAULT now(),  -- when its next step may be taken
    left_out bytea,                               -- the tallies found too large for Redis, while it runs
    changed  bigint NOT NULL DEFAULT 0,
    problem  text
);
CREATE INDEX jobs_running ON jobs (number) WHERE state = 'running';
CREATE INDEX jobs_ended ON jobs (staged) WHERE state <> 'running';

-- One row: the instance that runs the jobs.
CREATE TABLE jobs_lease (
    holder text NOT NULL,
    until  timestamptz NOT NULL
);
INSERT INTO jobs_lease VALUES ('', '-infinity');

-- The users whose writes are refused.
CREATE TABLE bars (
    user_id text COLLATE "C" PRIMARY KEY,
    erased  boolean NOT NULL DEFAULT false  -- then so are writes to their own item
);
-- One row, which grows with every change to bars. It follows the clock, so that it also grows
-- across a restore from a backup.
CREATE TABLE bars_version (
    version bigint NOT NULL
);
INSERT INTO bars_version VALUES (0);

-- The edges of suspended users, which are in no count.
CREATE TABLE suspended_edges (
    at      timestamptz NOT NULL,
    action  integer NOT NULL,
    item    text COLLATE "C" NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (action, item, user_id)
);
-- As with the timeline, only a query that states the condition can use these.
CREATE INDEX suspended_edges_by_user ON suspended_edges (user_id) WHERE at > '-infinity';
CREATE INDEX touches_by_user ON touches (user_id) WHERE at > '-infinity';

-- Users who have added to a capped action since they were last held against the cap.
CREATE TABLE cap_checks (
    id      bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    added   bigint NOT NULL,
    action  integer NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, action)
);
