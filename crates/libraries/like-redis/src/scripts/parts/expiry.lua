-- Lists a tally under the time at which its next key expires, or unlists it if it has no keys.
local function schedule_expiry(key)
  local first = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if first then
    redis.call('ZADD', EXPIRING_KEY, first, key)
  else
    redis.call('ZREM', EXPIRING_KEY, key)
  end
end
