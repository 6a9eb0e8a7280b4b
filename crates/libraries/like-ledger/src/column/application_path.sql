-- Moves the ledger's schema to the end of the search path for this transaction. For a role that is
-- named like the namespace it comes first, and would hide application tables such as jobs or settings.
SELECT set_config('search_path', string_agg(
    quote_ident(name), ', ' ORDER BY to_regclass(format('%I.held_marks', name)) IS NOT NULL, n
), true)
FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (name, n)
HAVING count(*) > 1
