-- Describes table $1: its full name, a text that identifies it across all running servers, whether
-- it is a view, and the commands for which row security may hide rows from this role.
-- Only a policy with USING (true) is known to let every row through.
SELECT format('%I.%I', nspname, relname) AS name,
       concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), class.oid) AS identity,
       relkind = 'v' AS is_view,
       ARRAY(
           SELECT command.name FROM (VALUES ('r', 'SELECT'), ('w', 'UPDATE')) AS command (code, name)
           WHERE row_security_active(class.oid) AND (
               SELECT bool_or(polpermissive AND passes_all) AND bool_and(polpermissive OR passes_all)
               FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') AS rule (passes_all)
               WHERE polrelid = class.oid AND polqual IS NOT NULL AND polcmd::text IN (command.code, '*')
                 AND EXISTS (
                     SELECT FROM unnest(polroles) AS role
                     WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END
                 )
           ) IS NOT TRUE
       ) AS filtered
FROM pg_class AS class
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE class.oid = to_regclass($1)
