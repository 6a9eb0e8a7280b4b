-- Takes or renews the lease, and reports the partition's state.
-- KEYS: meta, lease.
-- ARGV: the instance or '' to only look, its fitness as one digit, the lease's milliseconds.
-- Returns the meta hash and what this script found, as names and values, and then INFO memory.
local memory = redis.call('INFO', 'memory')
-- Such a Redis may already have dropped any key, so its epoch is never trusted again.
if string.find(memory, 'maxmemory_policy:allkeys', 1, true) then
  redis.call('HDEL', META, 'primary')
end

-- The lease is its holder's fitness, then the holder. A fitter instance takes it over.
local holder, now = 0, microseconds() / 1000
if ARGV[1] ~= '' then
  local lease = redis.call('GET', KEYS[2])
  if not lease or string.sub(lease, 2) == ARGV[1] or string.sub(lease, 1, 1) < ARGV[2] then
    redis.call('SET', KEYS[2], ARGV[2] .. ARGV[1], 'PX', ARGV[3])
    holder = 1
  else
    redis.call('HSET', META, 'followed_at', digits(now))
  end
end

local opener = redis.call('HGET', META, 'primary')
local state = redis.call('HGETALL', META)
for _, value in ipairs({
  'holder', digits(holder),
  'trusted', opener and opener == primary_id() and '1' or '0',
  'now', digits(now),
}) do
  state[#state + 1] = value
end
return {state, memory}
