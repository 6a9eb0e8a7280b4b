-- $1 users, $2 whether they are being erased.
INSERT INTO bars (user_id, erased) SELECT unnest($1::text[]), $2::boolean
ON CONFLICT (user_id) DO UPDATE SET erased = true WHERE excluded.erased
