-- $1 user, $2 action. A user who has been erased meanwhile has no edge, and gets no row.
INSERT INTO totals (user_id, action)
SELECT user_id, action FROM timeline WHERE user_id = $1 AND action = $2 ORDER BY at LIMIT 1
ON CONFLICT (user_id, action) DO NOTHING
