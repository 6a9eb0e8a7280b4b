-- The checks of actions that no running like-api has a cap for.
DELETE FROM cap_checks WHERE id = ANY (ARRAY(
    SELECT id FROM cap_checks
    WHERE EXISTS (SELECT FROM actions WHERE capped_until < now() - interval '1 day')
      AND action = ANY (ARRAY(SELECT id FROM actions WHERE capped_until < now() - interval '1 day'))
    LIMIT $1 FOR UPDATE SKIP LOCKED
))
