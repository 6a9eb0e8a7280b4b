-- Drops some of the expired keys of tallies.
-- KEYS: meta, items, then each tally's set.
-- ARGV: epoch, the most keys to drop.
-- Returns how many it dropped.
trusted()
local now, room = digits(microseconds() / 1000), tonumber(ARGV[2])
for set, record in ipairs(redis.call('HMGET', KEYS[2], unpack(KEYS, 3))) do
  if record then
    local key, count, written, used, keys = KEYS[2 + set], struct.unpack(RECORD, record)
    local expired = keys > 0 and is_whole(key, count, keys) and redis.call('ZCOUNT', key, '-inf', now)
    expired = math.min(expired or 0, room)
    if expired > 0 then
      redis.call('ZREMRANGEBYRANK', key, 0, expired - 1)
      redis.call('HSET', KEYS[2], key, struct.pack(RECORD, count, written, used, keys - expired))
      room = room - expired
    end
  end
end
return ARGV[2] - room
