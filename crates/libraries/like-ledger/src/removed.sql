-- The actions that are not among $1 and still hold data, with the settings they were written under.
-- Each LIMIT keeps its subquery to one index lookup.
SELECT name,
       (SELECT value FROM settings WHERE name = format('kinds.%s.ids', split_part(actions.name, '.', 1))),
       (SELECT value = 'tally' FROM settings
        WHERE name = format('kinds.%s.type', replace(actions.name, '.', '.actions.')))
FROM actions
WHERE id <> ALL ($1) AND coalesce(
    (SELECT true FROM edges WHERE action = actions.id LIMIT 1),
    (SELECT true FROM suspended_edges WHERE action = actions.id LIMIT 1),
    (SELECT true FROM counts WHERE action = actions.id AND count > 0 LIMIT 1)
)
ORDER BY name
