-- $1 users, $2 their kind. An item that has gained an edge in the meantime keeps its count.
WITH emptied AS (
    SELECT actions.id AS action, item
    FROM actions, unnest($1::text[]) AS item
    WHERE split_part(name, '.', 1) = $2
), uncounted AS (
    DELETE FROM counts
    WHERE action = ANY (ARRAY(SELECT DISTINCT action FROM emptied)) AND item = ANY ($1) AND count = 0
), unmarked AS (
    DELETE FROM held_marks
    WHERE sink = ANY (ARRAY(SELECT id FROM sinks WHERE action IN (SELECT action FROM emptied)))
      AND item = ANY ($1)
      AND NOT EXISTS (
          SELECT FROM counts JOIN sinks USING (action)
          WHERE sinks.id = held_marks.sink AND counts.item = held_marks.item AND count > 0
      )
), resent AS (
    UPDATE sinks SET resend_after = '' WHERE action IN (SELECT action FROM emptied) AND resend_after = ANY ($1)
), swept AS (
    UPDATE column_sweeps SET after_key = NULL
    WHERE sink IN (SELECT id FROM sinks WHERE action IN (SELECT action FROM emptied)) AND after_key = ANY ($1)
), untouched AS (
    DELETE FROM touches WHERE user_id = ANY ($1) AND at > '-infinity'
), untotalled AS (
    DELETE FROM totals WHERE user_id = ANY ($1)
)
DELETE FROM cap_checks WHERE user_id = ANY ($1)
