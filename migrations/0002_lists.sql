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

-- The busiest lists are functions, which answer many requests in one round trip with a cached plan.
-- Ids come as they do for snapshot. With sorting off, an ORDER BY names the index to use.

-- A page of each of some lists: users_newest and users_oldest of items, items_newest and items_oldest
-- of users. Each starts after a time, in microseconds since 1970, and an id. A page is its ids, one
-- on each line, and their times in Postgres's binary form.
DO $do$
DECLARE
    list record;
BEGIN
    FOR list IN
        SELECT * FROM (VALUES ('users', 'item', 'user_id'), ('items', 'user_id', 'item')) AS side (entries, key, listed),
                      (VALUES ('newest', 'DESC', '<'), ('oldest', 'ASC', '>')) AS way (first, sort, after)
    LOOP
        EXECUTE format($function$
            CREATE FUNCTION %1$s_%2$s(
                action_ids integer[], key_lines bytea, after_lines bytea, after_times bigint[], sizes integer[]
            ) RETURNS TABLE (place bigint, ids text, times bytea) LANGUAGE plpgsql STABLE
            SET search_path FROM CURRENT
            SET enable_seqscan = off SET enable_bitmapscan = off SET enable_memoize = off SET jit = off
            SET enable_sort = off SET enable_incremental_sort = off
            SET plan_cache_mode = force_generic_plan SET lock_timeout = '2s'
            AS $$
            BEGIN
                RETURN QUERY
                SELECT asked.n, coalesce(page.ids, ''), coalesce(page.times, '')
                FROM unnest(
                    action_ids,
                    string_to_array(convert_from(key_lines, 'UTF8'), E'\n'),
                    string_to_array(convert_from(after_lines, 'UTF8'), E'\n'),
                    after_times,
                    sizes
                ) WITH ORDINALITY AS asked (action, key, id, micros, size, n), LATERAL (
                    SELECT string_agg(entry.id, E'\n') AS ids, string_agg(timestamptz_send(at), '') AS times
                    FROM (
                        SELECT %4$s AS id, at FROM timeline
                        WHERE action = asked.action AND %3$s = asked.key AND (at, %4$s) %6$s (
                            timestamptz 'epoch' + asked.micros * interval '1 microsecond', coalesce(asked.id, '')
                        )
                        ORDER BY at %5$s, %4$s %5$s
                        LIMIT asked.size
                    ) AS entry
                ) AS page;
            END
            $$
        $function$, list.entries, list.first, list.key, list.listed, list.sort, list.after);
    END LOOP;
END
$do$;

-- For each action and user: the total, and whether a row keeps it. If none does, the edges are
-- counted up to a limit.
CREATE FUNCTION user_totals(action_ids integer[], user_lines bytea, counted integer)
RETURNS TABLE (place bigint, total bigint, is_kept boolean) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_memoize = off SET jit = off
SET enable_sort = off SET enable_incremental_sort = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '2s'
AS $$
BEGIN
    RETURN QUERY
    SELECT asked.n, coalesce(kept.sum, (
               SELECT count(*) FROM (
                   SELECT FROM timeline WHERE user_id = asked.user_id AND action = asked.action
                   ORDER BY at LIMIT counted
               ) AS edge
           )),
           kept.sum IS NOT NULL
    FROM unnest(action_ids, string_to_array(convert_from(user_lines, 'UTF8'), E'\n'))
        WITH ORDINALITY AS asked (action, user_id, n)
    LEFT JOIN LATERAL (
        SELECT base + delta AS sum FROM totals WHERE (user_id, action) = (asked.user_id, asked.action) LIMIT 1
    ) AS kept ON true;
END
$$;

-- The items with the highest counts of all time, and those counts. No row if the action is not ranked.
CREATE FUNCTION top_of_all_time(action_id integer, size integer)
RETURNS TABLE (items text[], counts bigint[]) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_sort = off SET enable_incremental_sort = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '2s'
AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(array_agg(item), '{}'), coalesce(array_agg(count), '{}')
    FROM (
        SELECT item, count FROM buckets WHERE (action, span, start) = (action_id, 0, 0) AND count > 0
        ORDER BY count DESC, item
        LIMIT size
    ) AS top
    HAVING (SELECT ranked FROM actions WHERE id = action_id);
END
$$;
