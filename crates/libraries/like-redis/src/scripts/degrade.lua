#!lua flags=allow-oom
-- Starts degraded mode, in which writes are acknowledged without waiting for the broker.
--- @keys safe lease
-- Arguments: the instance, which must hold the lease.
-- Returns the version through which replies are released.
--- @include parts/epoch parts/lease parts/safe

local head, safe = require_epoch('head', 'safe')
if lease_holder() ~= ARGV[1] then
  return safe
end
redis.call('HSET', META_KEY, 'degraded', 1)
announce_safe(head, safe)
return head
