-- Writes a stock straight into the ledger.
-- $1 and $2: the items and their counts. $3 and $4: the step and the modulus of Stock::liker.
WITH stock AS (
    SELECT actions.id AS action, item, count
    FROM actions, unnest($1, $2) AS given (item, count)
    WHERE actions.name = 'post.like'
), counted AS (
    INSERT INTO counts (count, version, action, item)
    SELECT count, 0, action, item FROM stock
)
INSERT INTO edges (at, action, item, user_id)
SELECT now() - interval '1 day', action, item, (item * $3 + liker) % $4 + 1
FROM stock, generate_series(0, count - 1) AS liker
-- Likes arrive over time, so an item's rows lie all over the table. Writing them together
-- would make cold loads look cheaper than they are.
ORDER BY liker::float8 / count, item
