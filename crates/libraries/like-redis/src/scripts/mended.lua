-- Tells every instance that counts and sets may have changed other than through the outbox.
-- KEYS: meta, roster.
-- ARGV: epoch.
trusted()
redis.call('HINCRBY', META, 'mended', 1)
redis.call('UNLINK', KEYS[2])
