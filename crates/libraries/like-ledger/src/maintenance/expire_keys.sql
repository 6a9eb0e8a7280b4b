DELETE FROM tally_keys WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM tally_keys WHERE expires <= tally_horizon() AND action <> -1
    ORDER BY expires
    LIMIT $1
    FOR UPDATE SKIP LOCKED
))
