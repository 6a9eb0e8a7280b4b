#!lua flags=allow-oom
-- Records the ledger's position, and trims the outbox and the tombstones.
--- @keys outbox tombstones
-- Arguments: the ledger's position, and the versions through which to trim each of the two.
--- @include parts/epoch parts/evicted

local position, outbox_through, tombstones_through = ARGV[1], ARGV[2], ARGV[3]
local applied, events, trimmed = require_epoch('applied', 'events', 'trimmed')
if tonumber(position) > applied then
  redis.call('HSET', META_KEY, 'applied', position)
end
local newest_dropped =
  redis.call('ZRANGE', TOMBSTONES_KEY, tombstones_through, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')[2]
if newest_dropped then
  note_evicted(tonumber(newest_dropped))
  redis.call('ZREMRANGEBYSCORE', TOMBSTONES_KEY, '-inf', tombstones_through)
end
local through = math.min(tonumber(outbox_through), events)
if through > trimmed then
  redis.call('HSET', META_KEY, 'trimmed', digits(through))
  redis.call('XTRIM', OUTBOX_KEY, 'MINID', digits(through + 1))
end
