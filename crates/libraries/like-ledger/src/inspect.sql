-- $1 the ledger's schema, which may not exist yet.
SELECT current_setting('server_version'),
       current_setting('server_encoding'),
       NOT current_setting('transaction_read_only')::boolean,
       coalesce(
           (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
           has_database_privilege(current_database(), 'CREATE')
       ),
       EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations')
