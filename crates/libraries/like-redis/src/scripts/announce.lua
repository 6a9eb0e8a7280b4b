#!lua flags=allow-oom
-- Records the relay's progress, and releases the replies that wait for it.
--- @keys safe
-- Arguments: the last version that the broker has confirmed, the last whose events it has answered,
--   how many event messages it has refused since the last call, and 1 to end degraded mode.
--- @include parts/epoch parts/safe

local now_confirmed, now_answered, newly_refused = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local safe, confirmed, events, refused, degraded = require_epoch('safe', 'confirmed', 'events', 'refused', 'degraded')
redis.call('HSET', META_KEY,
  'confirmed', digits(math.max(confirmed, now_confirmed)),
  'events', digits(math.max(events, now_answered)),
  'refused', digits(refused + newly_refused),
  'degraded', ARGV[4] == '1' and 0 or degraded)
announce_safe(now_confirmed, safe)
