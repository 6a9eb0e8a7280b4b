-- The source in item order, with a user's latest row for an item first. The lookups come after the
-- sort, so that they walk along the indexes.
SELECT line, action, item, user_id, value,
       CASE
           WHEN user_id = '' THEN value <= coalesce(
               (SELECT count FROM counts WHERE (action, item) = (sorted.action, sorted.item)), 0
           )
           ELSE (
               SELECT true FROM edges
               WHERE (action, item, user_id) = (sorted.action, sorted.item, sorted.user_id)
           ) IS NOT NULL
       END,
       user_id IN (SELECT user_id FROM bars)
FROM (SELECT * FROM source ORDER BY item, user_id, value DESC, line DESC OFFSET 0) AS sorted
ORDER BY item, user_id, value DESC, line DESC
