-- The ledger. It runs with the namespace's schema as the search path.
-- Ids are text in their canonical spelling, compared byte by byte.
-- There are no foreign keys: each would add a lookup to every like.

-- Settings that stored data depends on, such as 'partitions' or 'kinds.post.ids'.
CREATE TABLE settings (
    name  text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE actions (
    id   integer PRIMARY KEY,  -- a hash of the name
    name text NOT NULL UNIQUE  -- 'post.like'
);

CREATE TABLE partitions (
    id       smallint PRIMARY KEY,
    epoch    bigint NOT NULL DEFAULT 0,
    open     boolean NOT NULL DEFAULT false,  -- false is closing
    token    uuid,                            -- of the fence that opened the epoch
    position bigint NOT NULL DEFAULT 0,       -- the last version applied
    applied  bigint NOT NULL DEFAULT 0,       -- how many writes have been applied, ever
    gap_run  bigint                           -- the relay run whose message last came after a gap
) WITH (fillfactor = 10);

-- Every toggle that is on.
CREATE TABLE edges (
    at      timestamptz NOT NULL,
    action  integer NOT NULL,
    item    text COLLATE "C" NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (action, item, user_id)
);

-- The time of an edge's last write, where that write left no time in edges: an unlike, or a like
-- of what was liked already. Kept for 30 days, so that an older write cannot outrank it.
CREATE TABLE touches (
    at      timestamptz NOT NULL,
    noted   timestamptz NOT NULL DEFAULT now(),
    action  integer NOT NULL,
    item    text COLLATE "C" NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (action, item, user_id)
);
CREATE INDEX touches_by_age ON touches (noted);

-- What tallies remember so as not to count twice: a user's id, or a tab and the hash of an
-- Idempotency-Key. A key may have several rows, of which the last to expire counts.
CREATE TABLE tally_keys (
    expires bigint NOT NULL,  -- milliseconds since 1970, by Redis's clock
    action  integer NOT NULL,
    item    text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL
);
CREATE INDEX tally_keys_by_item ON tally_keys (action, item, expires, key);
-- The condition, which every row meets, keeps lookups by item away from this index.
CREATE INDEX tally_keys_by_age ON tally_keys (expires) WHERE action <> -1;

-- A tally key that expires after this may still be live: Redis's clock may be somewhat behind ours.
CREATE FUNCTION tally_horizon() RETURNS bigint LANGUAGE sql STABLE
RETURN (extract(epoch FROM now()) * 1000)::bigint - 5000;

CREATE TABLE counts (
    count   bigint NOT NULL,
    version bigint NOT NULL,  -- of the item's last change
    action  integer NOT NULL,
    item    text COLLATE "C" NOT NULL,
    PRIMARY KEY (action, item)
) WITH (fillfactor = 70);

CREATE TABLE sinks (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    action       integer NOT NULL,
    target       text NOT NULL,      -- the column, or '' for the .count events
    ours         boolean,            -- NULL until decided; false is the application's
    resend_after text COLLATE "C",   -- if set, every item after this one is still to be sent
    problem      text,
    UNIQUE (action, target)
);

-- Items whose count changed, a row for many, so that a healthy sink costs no row for each item.
CREATE TABLE marks (
    id     bigint GENERATED ALWAYS AS IDENTITY,
    at     timestamptz NOT NULL DEFAULT now(),
    sink   integer NOT NULL,
    size   integer NOT NULL,
    items  text NOT NULL,              -- one on each line
    counts bytea NOT NULL DEFAULT '',  -- for each item its count and version, or nothing
    PRIMARY KEY (sink, id)
);
ALTER TABLE marks ALTER items SET STORAGE EXTERNAL, ALTER counts SET STORAGE EXTERNAL;

-- Marks that have to wait, a row for each item, so that they grow with items and not with writes.
CREATE TABLE held_marks (
    since  timestamptz NOT NULL DEFAULT now(),
    due    timestamptz,  -- NULL once a missing row is given up
    sink   integer NOT NULL,
    item   text COLLATE "C" NOT NULL,
    reason text NOT NULL CHECK (reason IN ('waiting', 'missing', 'unwritable')),
    detail text,
    PRIMARY KEY (sink, item)
);
CREATE INDEX held_marks_by_due ON held_marks (sink, due);

-- The latest messages from the ledger queue that could not be read.
CREATE TABLE set_aside (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    reason text NOT NULL,
    body   bytea NOT NULL
);

-- Reads items of one partition at one position. A request for a cold item waits for this, so it is
-- a function: one round trip and a cached plan, even through a transaction pooler.
-- item_lines and user_lines hold an id on each line, in UTF-8; an empty line is no user.
-- Of the sets that are no larger than their up_tos it returns the smallest, up to total_members. A
-- tally's set is the expiry and then the key of each thing that it remembers.
CREATE FUNCTION snapshot(
    partition_id integer, action_ids integer[], item_lines bytea, user_lines bytea, up_tos bigint[],
    tally_ids integer[], total_members bigint
) RETURNS TABLE (
    place bigint, at_epoch bigint, at_position bigint,
    item_count bigint, item_version bigint, item_size bigint, active boolean, members text
) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_memoize = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '3s'
AS $$
DECLARE
    horizon constant bigint := tally_horizon();
BEGIN
    RETURN QUERY
    SELECT wanted.n, partition.epoch, partition.position, wanted.count, wanted.version,
           wanted.size,
           wanted.count > 0 AND coalesce(wanted.user_id, '') <> '' AND (
               SELECT true FROM edges
               WHERE (action, item, user_id) = (wanted.action, wanted.item, wanted.user_id)
           ) IS NOT NULL,
           CASE
               WHEN wanted.size > wanted.up_to THEN NULL
               WHEN wanted.size = 0 THEN ''
               WHEN wanted.running > total_members THEN NULL
               WHEN wanted.action = ANY (tally_ids) THEN (
                   SELECT string_agg(expires || E'\n' || key, E'\n' ORDER BY expires) FROM tally_keys
                   WHERE (action, item) = (wanted.action, wanted.item) AND expires > horizon
               )
               ELSE (
                   SELECT coalesce(string_agg(user_id, E'\n'), '') FROM edges
                   WHERE (action, item) = (wanted.action, wanted.item)
               )
           END
    FROM (SELECT epoch, position FROM partitions WHERE id = partition_id LIMIT 1) AS partition, (
        SELECT asked.*, coalesce(stored.count, 0) AS count, coalesce(stored.version, 0) AS version,
               coalesce(stored.size, 0) AS size,
               sum(stored.size) FILTER (WHERE stored.size <= asked.up_to)
                   OVER (ORDER BY stored.size ROWS UNBOUNDED PRECEDING) AS running
        FROM unnest(
            action_ids,
            string_to_array(convert_from(item_lines, 'UTF8'), E'\n'),
            string_to_array(convert_from(user_lines, 'UTF8'), E'\n'),
            up_tos
        ) WITH ORDINALITY AS asked (action, item, user_id, up_to, n)
        LEFT JOIN LATERAL (
            SELECT count, version, CASE WHEN asked.action = ANY (tally_ids) THEN (
                SELECT count(*) FROM (
                    SELECT FROM tally_keys
                    WHERE (action, item) = (asked.action, asked.item) AND expires > horizon
                    LIMIT asked.up_to + 1
                ) AS live
            ) ELSE count END AS size
            FROM counts WHERE (action, item) = (asked.action, asked.item) LIMIT 1
        ) AS stored ON true
    ) AS wanted;
END
$$;

-- The time of the last write to each of some edges of one partition, in microseconds since 1970 or
-- -1, at one position. A write with its own time waits for this. The arguments are as above.
CREATE FUNCTION last_times(
    partition_id integer, action_ids integer[], item_lines bytea, user_lines bytea
) RETURNS TABLE (at_epoch bigint, at_position bigint, times bigint[]) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_memoize = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '3s'
AS $$
BEGIN
    RETURN QUERY
    SELECT epoch, position, ARRAY(
        SELECT coalesce((extract(epoch FROM greatest(
            (SELECT at FROM edges WHERE (action, item, user_id) = (asked.action, asked.item, asked.user_id)),
            (SELECT at FROM touches WHERE (action, item, user_id) = (asked.action, asked.item, asked.user_id))
        )) * 1000000)::bigint, -1)
        FROM unnest(
            action_ids,
            string_to_array(convert_from(item_lines, 'UTF8'), E'\n'),
            string_to_array(convert_from(user_lines, 'UTF8'), E'\n')
        ) WITH ORDINALITY AS asked (action, item, user_id, n)
        ORDER BY asked.n
    )
    FROM partitions WHERE id = partition_id;
END
$$;
