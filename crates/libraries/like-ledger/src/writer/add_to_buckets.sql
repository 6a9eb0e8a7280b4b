-- Adds to buckets, and sets those for all time. Returns the rows that are left empty.
WITH written AS (
    INSERT INTO buckets AS stored (action, item, span, start, count)
    SELECT * FROM unnest($1::integer[], $2::text[], $3::integer[], $4::integer[], $5::bigint[])
    ON CONFLICT (item, action, span, start) DO UPDATE
    SET count = excluded.count + CASE stored.span WHEN 0 THEN 0 ELSE stored.count END
    RETURNING ctid AS place, count
)
SELECT place::text FROM written WHERE count <= 0
