-- The actions that are not among $1 and still hold data, with their type of id and tally flag.
-- to_jsonb lets this work before the migration that adds the flag. Each LIMIT forces one index lookup.
SELECT name,
       (SELECT value FROM settings WHERE name = format('kinds.%s.ids', split_part(actions.name, '.', 1))),
       to_jsonb(actions) @> '{"tally": true}'
FROM actions
WHERE id <> ALL ($1) AND coalesce(
    (SELECT true FROM edges WHERE action = actions.id LIMIT 1),
    (SELECT true FROM suspended_edges WHERE action = actions.id LIMIT 1),
    (SELECT true FROM counts WHERE action = actions.id AND count > 0 LIMIT 1)
)
ORDER BY name
