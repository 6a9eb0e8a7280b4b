-- Lists, totals and rankings.

-- The edges, for reading in order of time: by item, or by user. A query for a user's edges must
-- read this view, or it scans the table.
--
-- Every edge meets the condition. It is there because the planner may use a partial index only for
-- a query that states its condition. Without it, a lookup of one edge would take these indexes for
-- as good as the primary key, and then walk through all the edges of a busy item or user.
-- No two keys are alike, so looking for duplicates before each page split would be wasted.
CREATE VIEW timeline AS SELECT at, action, item, user_id FROM edges WHERE at > '-infinity';
CREATE INDEX timeline_by_item ON edges (action, item, at, user_id)
    WITH (deduplicate_items = off) WHERE at > '-infinity';
CREATE INDEX timeline_by_user ON edges (user_id, action, at, item)
    WITH (deduplicate_items = off) WHERE at > '-infinity';

-- How many edges a user has, for users with too many to count on each read. The total is
-- base + delta. A row may be deleted at any time: the next read makes it again.
CREATE TABLE totals (
    id      bigint GENERATED ALWAYS AS IDENTITY UNIQUE,  -- in the order of their commits
    token   uuid NOT NULL DEFAULT gen_random_uuid(),     -- tells rows apart if a restore reuses an id
    base    bigint,                                      -- NULL until it is counted
    delta   bigint NOT NULL DEFAULT 0,                   -- the change since the row was made
    action  integer NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (user_id, action)
) WITH (fillfactor = 70);

-- Whether the action's buckets are kept up. It changes only with every partition locked.
ALTER TABLE actions ADD ranked boolean NOT NULL DEFAULT false;

-- An item's count within a minute, an hour or a day, or over all time. No row stays at zero.
CREATE TABLE buckets (
    count  bigint NOT NULL,
    action integer NOT NULL,
    span   integer NOT NULL,  -- in minutes; 0 is all time
    start  integer NOT NULL,  -- in minutes since 1970; 0 for all time
    item   text COLLATE "C" NOT NULL,
    PRIMARY KEY (item, action, span, start)
);
-- Partial for the same reason as the timeline's indexes.
CREATE INDEX buckets_by_count ON buckets (action, span, start, count DESC, item) WHERE count > 0;
