-- Replaces the roster with a blank one.
-- KEYS: meta, roster.
-- ARGV: epoch, the roster's head, the bytes of its filter.
-- Returns the head of the outbox.
local head = trusted('head')
redis.call('UNLINK', KEYS[2])
redis.call('SETBIT', KEYS[2], ROSTER_HEAD + 8 * ARGV[3] - 1, 0)
redis.call('SETRANGE', KEYS[2], 0, ARGV[2])
return head
