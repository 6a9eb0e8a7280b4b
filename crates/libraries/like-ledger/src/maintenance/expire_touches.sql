DELETE FROM touches WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM touches WHERE noted < now() - interval '30 days' LIMIT $1 FOR UPDATE SKIP LOCKED
))
