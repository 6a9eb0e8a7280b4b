-- Gives up the lease, if the instance holds it.
-- KEYS: meta, lease.
-- ARGV: the instance.
local lease = redis.call('GET', KEYS[2])
if lease and string.sub(lease, 2) == ARGV[1] then
  redis.call('DEL', KEYS[2])
end
