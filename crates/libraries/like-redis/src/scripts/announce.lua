-- Records the relay's progress, and releases the replies that wait for it.
-- KEYS: meta, safe.
-- ARGV: epoch, the last version confirmed, the last whose events were answered, how many event
--   messages were refused since the last call, 1 to end degraded mode.
local safe, confirmed, events, refused, degraded = trusted('safe', 'confirmed', 'events', 'refused', 'degraded')
redis.call('HSET', META,
  'confirmed', digits(math.max(confirmed, tonumber(ARGV[2]))),
  'events', digits(math.max(events, tonumber(ARGV[3]))),
  'refused', digits(refused + ARGV[4]),
  'degraded', ARGV[5] == '1' and 0 or degraded)
announce(KEYS[2], tonumber(ARGV[2]), safe)
