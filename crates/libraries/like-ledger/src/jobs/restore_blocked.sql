-- $1 the list's version, $2 its users, $3 those of them who are being erased.
WITH versioned AS (UPDATE bars_version SET version = $1)
INSERT INTO bars (user_id, erased)
SELECT user_id, user_id IN (SELECT unnest($3::text[])) FROM unnest($2::text[]) AS user_id
