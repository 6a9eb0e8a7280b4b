UPDATE cap_checks SET id = DEFAULT WHERE id = ANY (ARRAY(
    SELECT id FROM cap_checks WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED
))
