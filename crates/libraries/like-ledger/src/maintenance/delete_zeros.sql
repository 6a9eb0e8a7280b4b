-- Deletes the counts at the row addresses $1 that still have the versions $2.
DELETE FROM counts WHERE ctid = ANY (ARRAY(
    SELECT found.ctid FROM unnest($1::text[]::tid[], $2::bigint[]) AS zero (address, version), LATERAL (
        SELECT ctid FROM counts WHERE ctid = zero.address AND version = zero.version AND count = 0
        FOR UPDATE SKIP LOCKED
    ) AS found
))
