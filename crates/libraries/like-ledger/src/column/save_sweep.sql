INSERT INTO column_sweeps (sink, after_key, non_zero, falling, stopped) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (sink) DO UPDATE SET
    (after_key, non_zero, falling, stopped) = ROW($2, $3, $4, $5)
