SELECT (SELECT version FROM bars_version),
       coalesce(string_agg(user_id, E'\n') FILTER (WHERE erased), ''),
       coalesce(string_agg(user_id, E'\n') FILTER (WHERE NOT erased), '')
FROM bars
