-- The columns of table $1, each with the name and the quoted schema of its type or, for a domain,
-- of the type beneath it.
SELECT attname::text, coalesce(base.typname, own.typname)::text,
       coalesce(base.typnamespace, own.typnamespace)::regnamespace::text
FROM pg_attribute
JOIN pg_type AS own ON own.oid = atttypid
LEFT JOIN pg_type AS base ON base.oid = own.typbasetype
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
