-- Writes the counts of a stock. $1: the items. $2: their counts.
INSERT INTO counts (count, version, action, item)
SELECT count, 0, actions.id, item
FROM actions, unnest($1, $2) AS given (item, count)
WHERE actions.name = 'post.like'
