#!lua flags=allow-oom
-- Takes or renews the lease, and reports the partition's state.
--- @keys lease
-- Arguments: the instance, its priority as one digit, and the lease's milliseconds; or none, to only
--   read the state. An instance with a higher priority takes the lease over.
-- Returns the meta hash, 1 if the instance holds the lease, 1 if the epoch is trusted, the time in
--   milliseconds, and INFO memory.
--- @include parts/epoch parts/lease parts/numbers

local instance, priority, term = ARGV[1], ARGV[2], ARGV[3]
local memory = redis.call('INFO', 'memory')
-- Such a Redis may already have dropped any key, so its epoch is never trusted again.
if string.find(memory, 'maxmemory_policy:allkeys', 1, true) then
  redis.call('HDEL', META_KEY, 'primary')
end

local holder, holder_priority = lease_holder()
local holds_lease = instance and (not holder or holder == instance or holder_priority < priority)
if holds_lease then
  redis.call('SET', LEASE_KEY, priority .. instance, 'PX', term)
end
local opener = redis.call('HGET', META_KEY, 'primary')
local is_trusted = opener and opener == primary_id()
return {redis.call('HGETALL', META_KEY), holds_lease and 1 or 0, is_trusted and 1 or 0, microseconds() / 1000, memory}
