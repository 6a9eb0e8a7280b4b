UPDATE imports SET touched = now()
WHERE id = (SELECT id FROM imports WHERE fingerprint = $1 AND waiting > 0 LIMIT 1) RETURNING id
