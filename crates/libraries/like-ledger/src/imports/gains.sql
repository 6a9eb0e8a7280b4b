SELECT user_id, count(DISTINCT item) AS gain
FROM source
WHERE action = $1
  AND user_id NOT IN (SELECT user_id FROM bars)
  AND NOT EXISTS (
      SELECT FROM edges WHERE (action, item, user_id) = ($1, source.item, source.user_id)
  )
  AND NOT EXISTS (
      SELECT FROM touches WHERE (action, item, user_id) = ($1, source.item, source.user_id)
        AND extract(epoch FROM at) * 1000000 >= source.value
  )
GROUP BY user_id
