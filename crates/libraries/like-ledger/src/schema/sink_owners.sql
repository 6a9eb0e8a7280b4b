-- to_jsonb lets this work before the migration that adds key_column.
SELECT action, target, coalesce(to_jsonb(sinks) ->> 'key_column', ''), ours FROM sinks
