-- Lists, totals and rankings.

-- The edges, for reading in order of time: by item, or by user. A query for a user's edges must
-- read this view, or it scans the table.
--
-- Every edge meets the condition. It is there because the planner may use a partial index only for
-- a query that states its condition. Without it, a lookup of one edge would take these indexes for
-- as good as the primary key, and then walk through all the edges of a busy item or user.
CREATE VIEW timeline AS SELECT at, action, item, user_id FROM edges WHERE at > '-infinity';
CREATE INDEX timeline_by_item ON edges (action, item, at, user_id) WHERE at > '-infinity';
CREATE INDEX timeline_by_user ON edges (user_id, action, at, item) WHERE at > '-infinity';
