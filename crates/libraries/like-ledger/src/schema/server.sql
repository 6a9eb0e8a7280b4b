-- Describes the server and the ledger's schema $1, which may not exist yet. The catalogs are read
-- as tables, because a cached lookup could be older than the migration lock.
SELECT current_setting('server_version') AS version,
       current_setting('server_encoding') AS encoding,
       NOT current_setting('transaction_read_only')::boolean AS writable,
       coalesce(
           (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
           has_database_privilege(current_database(), 'CREATE')
       ) AS may_create,
       EXISTS (SELECT FROM pg_namespace WHERE nspname = $1) AS has_schema,
       EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations') AS has_migrations
