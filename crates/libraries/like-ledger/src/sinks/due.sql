SELECT id FROM sinks
WHERE resend_after IS NOT NULL
   OR (SELECT true FROM marks WHERE sink = sinks.id LIMIT 1)
   OR (SELECT true FROM held_marks WHERE sink = sinks.id AND due <= now() ORDER BY due LIMIT 1)
